import os
import subprocess
import sys

import numpy as np
import oracle
import pytest

from outsole.engine import products, symmetry, winograd
from outsole.engine.area import pictured
from outsole.engine.basis import CELL_PX, FIELD_PX
from outsole.engine.contrast import normalise
from outsole.engine.geometry import resample, similarity
from outsole.engine.synth import cases

#: Sixteen bits leave errors of about 1% of a response, which is stored in steps of 0.01 or more.
CLOSE = {"atol": 0.012, "rtol": 0}


def respond(model, canvas):
    cells = [(side - FIELD_PX) // CELL_PX + 1 for side in canvas.shape]
    return model.basis.respond(np.ascontiguousarray(canvas), np.ones(cells, np.uint8))


def patch():
    return cases.reference(0, 3)[100:252, 40:176] / 255


def test_products_match_plain_ones():
    rng = np.random.default_rng(0)
    values, matrix = rng.integers(-3000, 3000, (12, 10), np.int16), rng.standard_normal((10, 32))
    (weights, step), out = products.pack(matrix), np.empty((12, 32), np.float32)
    products.multiply(values, 0, 10, 7, np.arange(0, 10, 2), weights, out)
    np.testing.assert_allclose(out[:7] * step, values[:7] @ matrix, atol=2)


def test_the_portable_products_equal_those_of_avx2(tmp_path):
    script = """
import numpy as np
from numba import njit
from outsole.engine.simd import load, pair_products, store
kernel = njit(lambda a, b, out: store(out, 0, pair_products(load(a, 0, 32), load(b, 0, 32))))
rng = np.random.default_rng(0)
for kinds, high, low in ((("u1", "i1", "i2"), 200, -8), (("i2", "i2", "i4"), 30000, -30000)):
    a, b = rng.integers(high, size=32).astype(kinds[0]), rng.integers(low, -low, 32).astype(kinds[1])
    kernel(a, b, out := np.empty(16, kinds[2]))
    assert (out == (a.astype(int) * b).reshape(16, 2).sum(1)).all()
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)


@pytest.mark.parametrize(("shape", "dilation"), [((3, 3), 1), ((13, 22), 1), ((11, 5), 2), ((40, 37), 2)])
def test_winograd_matches_oracle(shape, dilation):
    rng = np.random.default_rng(1)
    maps, filters = 150 * rng.standard_normal((*shape, 16), np.float32), rng.normal(0, 0.1, (3, 3, 16, 16))
    bias, (rows, columns) = rng.normal(0, 50, 16).astype(np.float32), np.array(shape) - 2 * dilation
    fast = np.pad(maps, [(0, winograd.SPARE_CELLS)] * 2 + [(0, 0)])
    spans = np.tile([0, columns], (rows, 1))
    winograd.add_convolution(fast, spans, 0, dilation, *winograd.transform_filters(filters), bias, 0.0)
    change = np.maximum(oracle.correlate(maps, filters, dilation) + bias, 0)
    np.testing.assert_allclose(2 * fast[:rows, :columns], maps[dilation:-dilation, dilation:-dilation] + change, atol=3)


@pytest.mark.parametrize("source", ["noise", "tread"])
def test_basis_matches_oracle(model, source):
    noise = np.random.default_rng(2).standard_normal((80, 76), np.float32)
    canvas = noise if source == "noise" else normalise(patch())[:80, :76]
    np.testing.assert_allclose(respond(model, canvas), oracle.basis(canvas, model.arrays()), **CLOSE)


@pytest.mark.parametrize("seed", range(5))
def test_cells_that_are_not_wanted_are_blank_and_change_no_other(model, seed):
    rng, canvas = np.random.default_rng(seed), normalise(patch())
    whole = respond(model, canvas)
    wanted = (rng.random(whole.shape[:2]) < 0.3 ** (seed + 1)).astype(np.uint8)
    np.testing.assert_allclose(model.basis.respond(canvas, wanted), whole * wanted[..., None], **CLOSE)


@pytest.mark.parametrize("g", range(8))
def test_symmetries_permute_responses_and_tables(model, g):
    canvas = normalise(patch())
    plain, moved = respond(model, canvas), respond(model, symmetry.move(canvas, g))
    assert plain.std() > 0.03
    np.testing.assert_allclose(moved, symmetry.move_responses(plain, g), **CLOSE)
    tables = [model.dictionary.table(responses[::2, ::2], 1) for responses in (plain, moved)]
    assert np.abs(symmetry.move_responses(tables[0], g) - tables[1]).mean() < 0.03


def test_polarity_does_not_change_responses(model):
    np.testing.assert_allclose(*(respond(model, normalise(side)) for side in (patch(), 1 - patch())), **CLOSE)


def test_responses_do_not_know_their_place(model):
    canvas = np.random.default_rng(3).standard_normal((120, 120), np.float32)
    np.testing.assert_allclose(respond(model, canvas[12:, 20:]), respond(model, canvas)[3:, 5:], **CLOSE)


def test_masked_pixels_influence_nothing():
    rng = np.random.default_rng(4)
    image, area = rng.random((90, 90)), np.indices((90, 90))[1] < 50
    np.testing.assert_array_equal(normalise(image, area), normalise(np.where(area, image, 1), area))


@pytest.mark.parametrize("fill", [0, 128, 255])
def test_the_padding_of_a_turned_crop_is_left_out(fill):
    crop = np.random.default_rng(5).integers(20, 236, (120, 60), np.uint8)
    share, turned = (resample(each, similarity(35), (150, 130)) for each in (np.ones(crop.shape, np.float32), crop))
    area = pictured(np.where(share > 0.99, turned, fill).astype(np.uint8))
    assert not area[share < 0.99].any()
    assert area.sum() > 0.8 * crop.size
    assert pictured(crop).all()


def test_table_matches_oracle(model):
    responses = np.random.default_rng(5).normal(0, 0.13, (11, 9, 32)).astype(np.float32)
    responses[:, :3] = responses[4:7] = 0
    dictionary, params = model.dictionary, model.params
    llr = oracle.table(responses, dictionary.atoms, dictionary.prior, params.sharpness, params.visible)
    expected = (0.9 * llr / params.table_step_nats).clip(-15, 15)
    np.testing.assert_allclose(dictionary.table(responses, 0.9), expected, atol=0.56)
