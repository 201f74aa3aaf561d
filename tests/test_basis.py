import numpy as np
import oracle
import pytest

from outsole.engine import symmetry, winograd
from outsole.engine.contrast import normalise
from outsole.engine.dictionary import move_table
from outsole.engine.synth import cases


@pytest.mark.parametrize(("shape", "dilation"), [((3, 3), 1), ((13, 22), 1), ((11, 5), 2), ((70, 67), 2)])
def test_winograd_matches_oracle(shape, dilation):
    rng = np.random.default_rng(1)
    maps, filters = rng.standard_normal((*shape, 5), np.float32), rng.standard_normal((3, 3, 5, 4), np.float32)
    fast = winograd.convolve(maps, winograd.transform_filters(filters), dilation)
    np.testing.assert_allclose(fast, oracle.correlate(maps, filters, dilation), atol=2e-4)


def test_basis_matches_oracle(model):
    canvas = np.random.default_rng(2).standard_normal((80, 76), np.float32)
    np.testing.assert_allclose(model.basis.respond(canvas), oracle.basis(canvas, model.arrays()), atol=1e-4)


@pytest.mark.parametrize("g", range(8))
def test_symmetries_permute_responses_and_tables(model, g):
    canvas = normalise(cases.reference(0, 3)[100:252, 40:176] / 255)
    plain, moved = model.basis.respond(canvas), model.basis.respond(symmetry.move(canvas, g).copy())
    assert plain.std() > 0.03
    np.testing.assert_allclose(moved, symmetry.move_responses(plain, g), atol=1e-4)
    tables = [model.dictionary.table(responses, 1) for responses in (plain, moved)]
    assert np.abs(move_table(tables[0], g) - tables[1]).mean() < 1e-3


def test_polarity_does_not_change_responses(model):
    image = cases.reference(0, 3)[100:252, 40:176] / 255
    np.testing.assert_allclose(*(model.basis.respond(normalise(side)) for side in (image, 1 - image)), atol=1e-3)


def test_responses_do_not_know_their_place(model):
    canvas = np.random.default_rng(3).standard_normal((120, 120), np.float32)
    np.testing.assert_allclose(model.basis.respond(canvas[12:, 20:]), model.basis.respond(canvas)[3:, 5:], atol=1e-4)


def test_masked_pixels_influence_nothing():
    rng = np.random.default_rng(4)
    image, area = rng.random((90, 90)), np.indices((90, 90))[1] < 50
    np.testing.assert_array_equal(normalise(image, area), normalise(np.where(area, image, 1), area))


def test_table_matches_oracle(model):
    responses = np.random.default_rng(5).normal(0, 0.13, (21, 9, 32)).astype(np.float32)
    dictionary, params = model.dictionary, model.params
    llr = oracle.table(responses, dictionary.atoms, dictionary.prior, params.sharpness, params.visible)
    expected = (0.9 * llr / params.table_step_nats).clip(-15, 15)
    np.testing.assert_allclose(dictionary.table(responses, 0.9), expected, atol=0.501)
