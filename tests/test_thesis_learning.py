import json
from dataclasses import replace

import cv2
import numpy as np
import oracle
import pytest
from conftest import SCALE, run
from PIL import Image

import outsole
from outsole.engine.geometry import resample, similarity
from outsole.engine.synth import cases
from outsole.engine.thesis import appearance, em, render
from outsole.engine.thesis.bases import bank
from outsole.engine.thesis.model import TreeModel
from outsole.engine.thesis.presets import PRESETS
from outsole.engine.thesis.pursuit import pursue
from outsole.engine.thesis.structure import first_layer

CABM = PRESETS["cabm-log"]


@pytest.mark.parametrize("name", ["log", "gabor", "gabor-bank"])
def test_filters_have_zero_mean_and_unit_norm(name):
    filters = bank(name).filters
    for half in (filters.real, filters.imag)[: 1 + np.iscomplexobj(filters)]:
        np.testing.assert_allclose(half.sum((2, 3)), 0, atol=1e-4)
        np.testing.assert_allclose(np.square(half).sum((2, 3)), 1, atol=1e-4)


@pytest.mark.parametrize("name", ["log", "gabor"])
def test_responses_match_oracle(name):
    image, filters = np.random.default_rng(0).standard_normal((9, 8), np.float32), bank(name).filters
    side = filters.shape[2]
    taps = filters.reshape(-1, side, side).transpose(1, 2, 0)[:, :, None]
    even, odd = (oracle.correlate(np.pad(image, side // 2)[..., None], half) for half in (taps.real, taps.imag))
    expected = even.clip(0) if name == "log" else np.hypot(even, odd)
    np.testing.assert_allclose(bank(name).amplitudes(image), expected.transpose(2, 0, 1), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_pursuit_matches_oracle(seed):
    rng = np.random.default_rng(seed)
    strength, excludes = rng.random((3, 9, 11)), rng.random((3, 3, 5, 5)) < 0.4
    excludes[range(3), range(3), 2, 2] = True
    np.testing.assert_array_equal(pursue(strength, excludes, 0.3), oracle.matching_pursuit(strength, excludes, 0.3))


def test_the_likelihood_ratio_averages_one_under_the_background():
    picture = cases.reference(0, 0)
    log_z = appearance.log_normaliser(CABM, appearance.learn_background(CABM, [picture]))
    values = appearance.features(CABM, appearance.responses(CABM, picture))
    assert np.exp(CABM.weight * values - log_z).mean() == pytest.approx(1, rel=0.1)


def planted_parts(seed):
    """Rings, crosses and triples of dots at random turns, with each one's centre and kind."""
    stamps = np.zeros((3, 61, 61), np.float32)
    cv2.circle(stamps[0], (30, 30), 11, 1, 2)
    cv2.polylines(stamps[1], np.array([[[16, 30], [44, 30]], [[30, 16], [30, 44]]]), False, 1, 2)
    for centre in ((30, 19), (21, 36), (39, 36), (30, 30)):
        cv2.circle(stamps[2], centre, 2, 1, -1)
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(np.arange(30) % 3).reshape(6, 5)
    ink = np.block(
        [[resample(stamps[kind], similarity(rng.uniform(0, 360)), (60, 60)) for kind in row] for row in kinds]
    )
    return np.uint8(np.clip(220 - 170 * ink + rng.normal(0, 4, ink.shape), 0, 255)), kinds


@pytest.mark.parametrize("seed", range(3))
def test_greedy_em_recovers_planted_parts(seed):
    image, kinds = planted_parts(seed)
    layer = first_layer(CABM, appearance.responses(CABM, image))
    parts = em.learn_greedy(layer, np.random.default_rng(seed), CABM.greedy_rounds, CABM.max_parts)
    placements = layer.encode([layer.detect(part) for part in parts])
    best_in_square = {}
    for part, _, y, x in placements:
        best_in_square.setdefault((y // 60, x // 60), part)
    assert len(best_in_square) == kinds.size
    chosen = [{part for square, part in best_in_square.items() if kinds[square] == kind} for kind in range(3)]
    assert sum(map(len, chosen)) == len(set.union(*chosen)), "one part stands for two planted shapes"
    # Each shape has a part that, alone, tells all its copies at any turn from all the other shapes.
    peaks = [layer.detect(part).score.reshape(6, 30, 5, 30).max((1, 3)) for part in parts]
    for kind in range(3):
        assert any(peak[kinds == kind].min() > peak[kinds != kind].max() for peak in peaks)


def test_em_parts_explain_the_image_better_than_their_random_start():
    layer = first_layer(CABM, appearance.responses(CABM, planted_parts(0)[0]))

    def fit(rounds):
        parts = em.learn_em(layer, np.random.default_rng(0), 4, rounds)
        scores = np.max([layer.detect(part).score for part in parts], 0)
        return scores.reshape(6, 30, 5, 30).max((1, 3)).mean()

    assert fit(6) > 1.15 * fit(0)


def test_a_multi_layer_tree_is_deep_and_its_interpretation_adds_up():
    picture = cases.reference(1, 2)[20:300]
    model = TreeModel.create(PRESETS["cabm-log-multi"], [picture])
    structure = model.encode(picture).structure
    assert model.unfold(structure).layer.max() >= 4
    match = model.match(model.prepare(picture, None, True), structure, np.empty(0))
    assert match.parts["score"].sum() == pytest.approx(match.score, rel=1e-4)


def test_backtracking_tells_found_parts_from_occluded_ones():
    picture = cases.reference(1, 2)
    model = TreeModel.create(CABM, [picture])
    probe = picture.copy()
    probe[296:] = 255
    parts = model.match(model.prepare(probe, None, True), model.encode(picture).structure, np.empty(0)).parts
    down_cm = parts["reference_cm"][:, 0]
    assert parts["found"][down_cm < -2].mean() > 0.7
    assert parts["found"][down_cm > 2].mean() < 0.05
    found = parts[parts["found"]]
    assert np.median(np.abs(found["probe_cm"] - found["reference_cm"])) < 0.2


def test_a_flat_model_reconstructs_its_picture():
    picture = cases.reference(1, 2)
    model = TreeModel.create(replace(PRESETS["abm-log"], min_response=0.5), [picture])
    drawn = render.reconstruction(model, model.unfold(model.encode(picture).structure), picture.shape)
    detail = picture - cv2.GaussianBlur(np.float32(picture), (0, 0), 3)
    assert np.corrcoef(drawn.ravel(), detail.ravel())[0, 1] > 0.5


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Three small references, and a noisy, turned print of the second."""
    folder = tmp_path_factory.mktemp("patches")
    (folder / "references").mkdir()
    for number in range(3):
        Image.fromarray(cases.reference(1, number)[70:230, 50:190]).save(folder / f"references/{number}.png")
    turned = resample(cases.reference(1, 1), similarity(3, 1.04), (130, 120), np.array([-146, 0]))
    noise = np.random.default_rng(0).normal(50, 10, turned.shape)
    Image.fromarray(np.uint8(np.clip(0.6 * turned + noise, 0, 255))).save(folder / "probe.png")
    return folder


def test_the_unoriented_control_sees_all_orientations_alike(patches, tmp_path):
    picture = cases.reference(1, 2)[70:230]
    evidence = TreeModel.create(PRESETS["abm-gabor-unoriented"], [picture]).prepare(picture, None, True).evidence[:-1]
    assert evidence.any()
    assert (evidence == evidence[0]).all()
    outsole.build_index(patches / "references", tmp_path, SCALE, model="abm-gabor-unoriented")
    with outsole.Searcher(tmp_path) as searcher:
        assert [hit.score > 0 for hit in searcher.search(patches / "probe.png", SCALE, upright=True).hits] == [True] * 3


@pytest.mark.parametrize("name", sorted(PRESETS.keys() - {"abm-gabor-unoriented"}))
def test_every_preset_builds_and_finds_its_print(name, patches, tmp_path):
    assert run("index", "build", patches / "references", tmp_path, "--ppcm", 20, "--model", name).exit_code == 0
    output = run("search", tmp_path, patches / "probe.png", "--ppcm", 20, "--upright", "--format", "json").stdout
    assert json.loads(output)["results"][0]["hits"][0]["id"] == "1"


@pytest.mark.parametrize("name", ["cabm-log", "abm-gabor"])
def test_default_search_finds_a_turned_mirrored_and_inverted_print(name, patches, tmp_path):
    outsole.build_index(patches / "references", tmp_path / "index", SCALE, model=name)
    Image.fromarray(255 - np.rot90(np.array(Image.open(patches / "probe.png"))[:, ::-1])).save(tmp_path / "p.png")
    with outsole.Searcher(tmp_path / "index") as searcher:
        hit = searcher.search(tmp_path / "p.png", SCALE).hits[0]
    assert (hit.id, hit.pose.mirrored) == ("1", True)
    assert hit.pose.angle_deg == pytest.approx(93, abs=5)


def test_adding_keeps_the_stored_background_and_so_the_scores(patches, tmp_path):
    def scores():
        with outsole.Searcher(tmp_path) as searcher:
            return {hit.id: hit.score for hit in searcher.search(patches / "probe.png", SCALE, upright=True).hits}

    outsole.build_index(patches / "references/1.png", tmp_path, SCALE, model="cabm-log")
    before = scores()
    outsole.add_references(tmp_path, [patches / "references/0.png"], SCALE)
    assert scores().items() > before.items()


@pytest.mark.parametrize("name", ["default", "abm-gabor", "cabm-log-multi"])
def test_model_show_draws(name, patches, tmp_path):
    outsole.build_index(patches / "references/1.png", tmp_path / "index", SCALE, model=name)
    assert run("model", "show", tmp_path / "index", "1", "--out", tmp_path / "model.png").exit_code == 0
    assert np.array(Image.open(tmp_path / "model.png").convert("L")).std() > 20
    assert "no reference '7'" in run("model", "show", tmp_path / "index", "7", "--out", tmp_path / "x.png").stderr
