import numpy as np
import oracle
import pytest

from outsole.engine import blocks, fit, parts, reference, symmetry
from outsole.engine.chance import by_chance
from outsole.engine.geometry import similarity
from outsole.engine.probe import _views

TREE = parts.Tree(0.6, -0.9, 0.2, 0.3, 0.4)


def views_of(levels, linear):
    responses = (levels * blocks.PROBE_STEP).astype(np.float32)
    maps = [blocks.lay_out(np.ascontiguousarray(each)) for each in (responses, responses[::2, ::2])]
    views = _views(maps, linear[None], 8)
    for array in views:
        array.flags.writeable = False
    return views


def packed(cells):
    structure = reference.pack(cells, np.empty(0), reference.part_covariance(np.zeros((11, 11, 32, 32)) + 1))
    structure.flags.writeable = False
    return fit.unpack(structure)[0]


def sum_maps(index, products, deviations):
    seen = blocks.Blocks(np.empty((0, 288), np.int8), np.empty(0, np.int32), np.empty(0, "f4"), index, np.empty((0, 2)))
    deviations.flags.writeable = False
    return parts.sum_maps(*parts.part_maps(seen, products, deviations, TREE), deviations.shape, TREE)


@pytest.mark.parametrize("g", range(8))
def test_block_maps_match_oracle_across_the_border(g):
    rng = np.random.default_rng(g)
    cells = rng.integers(-7, 8, (12, 6, 32)) * blocks.REFERENCE_STEP
    levels, view = rng.integers(-63, 64, (19, 15, 32)), similarity(15, 0.9)
    pose = np.c_[view @ similarity(3, 1.02) @ symmetry.matrix(g), rng.uniform(-20, 20, 2)]
    views = views_of(levels, view)
    assert blocks.nearest_view(views, pose) == g
    seen = blocks.on_probe(packed(cells), views, g, pose)
    products = dict(zip(seen.numbers.tolist(), blocks.block_maps(seen, views, g), strict=True))
    coarse = dict(zip(products, blocks.coarse_maps(seen, views, g), strict=True))
    probe = np.pad(levels * blocks.PROBE_STEP, [(12, 12), (12, 12), (0, 0)])
    for row, column in np.ndindex(4, 2):
        y, x = np.linalg.inv(view) @ pose @ [24 * (row - 1.5), 24 * (column - 0.5), 1] / 4
        assert (2 * row + column in products) == (abs(y) < 9.5 and abs(x) < 7.5)
        if 2 * row + column in products:
            moved = symmetry.move_responses(cells[3 * row : 3 * row + 3, 3 * column : 3 * column + 3], g)
            expected = [oracle.block_product(moved, probe, y + 16 + i, x + 14 + j) for i, j in np.ndindex(7, 7)]
            np.testing.assert_allclose(products[2 * row + column][:, :7].ravel(), expected, atol=1e-4)
            top, left = (2 * round(middle / 2) - 8 for middle in (y + 21, x + 19))
            expected = [oracle.block_product(moved, probe, top + 2 * i, left + 2 * j) for i, j in np.ndindex(7, 7)]
            np.testing.assert_allclose(coarse[2 * row + column][:, :7].ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_strongest_responses_do_not_overflow(sign):
    """No cell is longer than 1, which 32 values of 0.18 exceed."""
    views = views_of(np.full((21, 21, 32), 18), np.eye(2))
    seen = blocks.on_probe(packed(np.full((6, 6, 32), sign * 0.18)), views, 0, np.eye(2, 3))
    np.testing.assert_allclose(blocks.block_maps(seen, views, 0), sign * 288 * 0.18 * 0.18, rtol=1e-5)


@pytest.mark.parametrize("g", [0, 3, 6])
def test_the_vote_recovers_a_planted_pose(model, g):
    cells = np.random.default_rng(g).normal(0, 0.12, (36, 18, 32))
    levels = np.rint(symmetry.move_responses(cells, g) / blocks.PROBE_STEP).repeat(2, 0).repeat(2, 1)
    views = views_of(np.pad(levels, [(1, 0), (1, 0), (0, 0)]), np.eye(2))
    truth = np.c_[symmetry.matrix(g), [0.0, 0.0]]
    guess = np.c_[similarity(5, 1.057) @ truth[:, :2], [12.0, -4.0]]
    refined = blocks.refine_pose(packed(cells), views, guess, model._rules.changes)
    np.testing.assert_allclose(refined[:, :2], truth[:, :2], atol=0.03)
    np.testing.assert_allclose(refined[:, 2], 0, atol=6)


def test_deviations_match_oracle(model):
    levels, lags = np.random.default_rng(0).integers(-7, 8, (9, 6, 32), np.int16), model.arrays()["lags"]
    own = [oracle.deviation(levels[y : y + 6] * blocks.REFERENCE_STEP, lags) for y in (0, 3)]
    deviations = reference.deviations(levels, reference.part_covariance(lags))[:, 0]
    np.testing.assert_allclose(deviations, np.hypot(own, reference.DEVIATION_FLOOR), rtol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_matches_oracle(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(2, 14), rng.integers(2, 9)
    seen = rng.random((rows, columns)) < 0.15
    seen[0, 0] = True
    products = rng.normal(0, 2, (rows, columns, 7, 8)).astype(np.float32) * seen[..., None, None]
    deviations = rng.integers(60, 200, (rows - 1, columns - 1), np.uint8)
    places, scores, _, sole = sum_maps(np.flatnonzero(seen), products[seen], deviations)

    on_probe = [(y, x) for y, x in np.ndindex(deviations.shape) if seen[y : y + 2, x : x + 2].any()]
    assert [tuple(place) for place in places[:, :2]] == on_probe
    for (y, x), score in zip(on_probe, scores, strict=True):
        z = products[y : y + 2, x : x + 2].sum((0, 1)) / (deviations[y, x] / 128)
        np.testing.assert_allclose(score, oracle.part_score(z, *TREE[:3], seen[y : y + 2, x : x + 2].sum()), atol=0.05)
    regions = [(y // 6, x * -(-(columns - 1) // 6) // (columns - 1)) for y, x in on_probe]
    expected = oracle.sole_score(scores[..., :7], regions, (3, TREE.part_cost), (3, TREE.region_cost))
    assert sole[:, :7].max() == pytest.approx(expected, abs=1e-3)


def test_a_part_takes_the_best_of_its_appearances_at_each_place(model):
    rng, pose, trees = (
        np.random.default_rng(0),
        np.eye(2, 3),
        (TREE, TREE._replace(slope=0.9), TREE._replace(offset=-0.5)),
    )
    cells, levels = rng.integers(-7, 8, (3, 12, 6, 32)) * blocks.REFERENCE_STEP, rng.integers(-63, 64, (41, 29, 32))
    having = [[True] * 3, [True, True, False], [False, True, False]]
    covariance = reference.part_covariance(np.zeros((11, 11, 32, 32)) + np.eye(32) / 300)
    first, common, new = (
        reference.pack(own, np.zeros((6, 3)), covariance, np.c_[mask]) for own, mask in zip(cells, having, strict=True)
    )
    layers, names = reference.layers(reference.stack(first, {0: common, 5: new}))
    numbers, best, chosen = fit.best_appearances(
        layers, names, views_of(levels, np.eye(2)), pose, model._rules._replace(trees=trees)
    )

    expected = np.full((3, 3, 7, 7), -np.inf)
    for n, part in np.argwhere(having):
        for i, j in np.ndindex(7, 7):
            product = sum(
                oracle.block_product(
                    cells[n, 3 * y : 3 * y + 3, 3 * x : 3 * x + 3],
                    levels * blocks.PROBE_STEP,
                    6 + 6 * y + i,
                    6 + 6 * x + j,
                )
                for y in (part, part + 1)
                for x in (0, 1)
            )
            z = product / (fit.unpack(layers[n])[1][part, 0] / 128)
            expected[n, part, i, j] = oracle.part_score(z, *trees[n][:3], 4)
    assert numbers.tolist() == [0, 1, 2]
    np.testing.assert_allclose(best[..., :7], expected.max(0), atol=0.05, rtol=0.02)
    clear = np.diff(np.sort(expected, 0)[1:], axis=0)[0] > 0.1
    assert (chosen[..., :7] == np.array([1, 0, 5])[expected.argmax(0)])[clear].all()
    assert set(chosen[1, :, :7].ravel()) == {0, 1, 5}


def test_a_part_that_moved_is_found_there_and_a_missing_one_is_occluded():
    products = np.zeros((5, 2, 7, 8), np.float32)
    products[0, :, 3, 3] = products[1, :, 3, 3] = 4
    products[4, :, 4, 1] = 6
    products[2, :, 3, 3] = -1
    maps = sum_maps(np.arange(10), products.reshape(10, 7, 8), np.full((4, 1), 128, np.uint8))
    moves, scores = parts.backtrack(maps, TREE)
    assert moves[[0, 3]].tolist() == [[0, 0], [1, -2]]
    assert (scores > 1).tolist() == [True, True, False, True]


def test_chance_counts_rivals_and_then_falls_as_a_power():
    rivals = np.arange(100.0, 0, -1)
    expected = by_chance(np.array([202.0, 91, 51, -5]), rivals, 200, 400, 3, 20)
    np.testing.assert_allclose(expected, [2 * 10 / 8, 2 * 10, 2 * 50, 2 * 100])
