import numpy as np
import oracle
import pytest

from outsole.engine import blocks, parts, reference, symmetry
from outsole.engine.geometry import similarity
from outsole.engine.probe import _views


def random_cells(rng, rows, columns):
    return rng.integers(-7, 8, (rows, columns, 32)) * blocks.REFERENCE_STEP


def views_of(levels, linear, symmetries=8):
    views = _views([(levels + blocks.PROBE_ZERO).astype(np.uint8)], linear[None], symmetries)
    for array in views:
        array.flags.writeable = False
    return views


def packed(cells):
    structure = reference.pack(cells)
    structure.flags.writeable = False
    return reference.packed_blocks(structure)


@pytest.mark.parametrize("g", range(8))
def test_block_maps_match_oracle_across_the_border(g):
    rng = np.random.default_rng(g)
    cells, levels, view = random_cells(rng, 12, 6), rng.integers(-63, 64, (19, 15, 32)), similarity(15, 0.9)
    pose = np.c_[view @ similarity(3, 1.02) @ symmetry.matrix(g), rng.uniform(-20, 20, 2)]
    _, products, energy, _ = blocks.block_maps(packed(cells), views_of(levels, view), pose, 2)
    for row, column in np.ndindex(4, 2):
        block = cells[3 * row : 3 * row + 3, 3 * column : 3 * column + 3]
        y, x = np.linalg.inv(view) @ pose @ [24 * (row - 1.5), 24 * (column - 0.5), 1] / 4 + [9 - 2, 7 - 2]
        moved, probe = symmetry.move_responses(block, g), levels * blocks.PROBE_STEP
        expected = [[oracle.block_product(moved, probe, y + i, x + j) for j in range(-2, 3)] for i in range(-2, 3)]
        np.testing.assert_allclose(products[row, column], expected, atol=1e-4)
        assert energy[row, column] == pytest.approx(np.square(block).sum())


@pytest.mark.parametrize("sign", [1, -1])
def test_the_strongest_responses_do_not_overflow(sign):
    views = views_of(np.full((21, 21, 32), 63), np.eye(2))
    products = blocks.block_maps(packed(np.full((6, 6, 32), sign * 9.0)), views, np.eye(2, 3), 1)[1]
    np.testing.assert_allclose(products, sign * 288 * 7 * blocks.REFERENCE_STEP * 63 * blocks.PROBE_STEP, rtol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_tree_matches_oracle_and_reports_each_part_where_it_landed(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 14), rng.integers(1, 9))
    correlation = rng.uniform(-1, 1, (*shape, 5, 5)).astype(np.float32)
    on_probe = rng.random(shape) < 0.3
    on_probe[0, 0] = True
    llr = rng.normal(0, 2, parts.CORRELATION_BINS).astype(np.float32)
    part, region = (1, 0.3), (int(rng.integers(3)), 0.4)
    score, placed = parts.interpret(correlation, on_probe, parts.Tree(llr, *part, *region))

    ys, xs = np.nonzero(on_probe)
    scores = llr[((correlation[ys, xs] + 1) * (parts.CORRELATION_BINS / 2)).astype(int)]
    regions = [(y // 6, x * -(-shape[1] // 6) // shape[1]) for y, x in zip(ys, xs, strict=True)]
    assert score == pytest.approx(oracle.sole_score(scores, regions, part, region), abs=1e-4)
    np.testing.assert_array_equal(placed[:, :2], np.c_[ys, xs])
    moves = placed[:, 2:4].astype(int) + 2
    np.testing.assert_array_equal(placed[:, 4], correlation[ys, xs, *moves.T])


def test_a_part_that_moved_is_found_there_and_a_missing_one_is_occluded():
    correlation = np.zeros((2, 2, 9, 9), np.float32)
    correlation[0, :, 4, 4] = correlation[1, 0, 5, 2] = 0.9
    llr = np.logaddexp(0, np.linspace(-22, 10, parts.CORRELATION_BINS, dtype=np.float32)) - np.float32(np.log(2))
    score, placed = parts.interpret(correlation, np.ones((2, 2), bool), parts.Tree(llr, 2, 0.1, 2, 0.5))
    assert placed[:3, 2:4].tolist() == [[0, 0], [0, 0], [1, -2]]
    assert (placed[:, 5] > 0).tolist() == [True, True, True, False]
    assert score == pytest.approx(3 * 8.4 - 0.4 - 4 * np.log(2), abs=0.3)
