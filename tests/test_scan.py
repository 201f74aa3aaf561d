import numpy as np
import oracle
import pytest

from outsole.engine import hints, symmetry
from outsole.engine.scan import MAX_PARTS, TABLE_LIMIT, Codes, lay_out, scan


def random_grid(rng, codes):
    grid = rng.integers(codes, size=rng.integers(1, 20, 2))
    return np.where(rng.random(grid.shape) < rng.random(), grid, -1)


def random_table(rng, most):
    return rng.integers(-TABLE_LIMIT, TABLE_LIMIT + 1, (16, *rng.integers(1, most, 2)), np.int8)


def scanned(table, codes, g=0, stride=1, peaks=1):
    found = scan(lay_out(table, g), codes.grids, codes.starts(), codes.shapes, (5, 3), stride, peaks)
    return found.squeeze(1).tolist() if peaks == 1 else found.tolist()


@pytest.mark.parametrize("seed", range(24))
def test_scan_matches_oracle_whatever_else_is_in_the_shard(seed):
    rng, g, stride = np.random.default_rng(seed), seed % 8, 1 + seed // 16
    table, grids = random_table(rng, 30), [random_grid(rng, 16) for _ in range(3)]
    moved = symmetry.move_responses(table.transpose(1, 2, 0), g).transpose(2, 0, 1)
    expected = [oracle.scan(moved, grid[::stride, ::stride], (5, 3), 4) for grid in grids]
    codes = Codes.join([Codes.pack(grids[:1]), Codes.pack(grids[1:])])
    assert scanned(table, codes, g, stride, 4) == expected
    assert scanned(table, codes.take(np.array([2, 0])), g, stride, 4) == [expected[2], expected[0]]


def test_planted_fragment_is_found_at_its_shift():
    grid = np.random.default_rng(0).integers(200, size=(37, 14))
    table = np.zeros((200, 8, 9), np.int8)
    table[grid[20:28, 3:12], *np.indices((8, 9))] = 3
    assert scanned(table, Codes.pack([grid])) == [[3 * 72, -20, -3]]


def test_the_largest_impression_does_not_overflow():
    grid = np.where(np.arange(2500) < MAX_PARTS, 0, -1).reshape(50, 50)
    assert scanned(np.full((8, 50, 50), TABLE_LIMIT, np.int8), Codes.pack([grid]))[0][0] == MAX_PARTS * TABLE_LIMIT


@pytest.mark.parametrize("gallery", [0, 20_000])
def test_hints_do_not_depend_on_the_batches_or_on_other_impressions(monkeypatch, gallery):
    rng = np.random.default_rng(gallery)
    tables = random_table(rng, 12), random_table(rng, 12)
    codes, decoys = (Codes.pack([random_grid(rng, 16) for _ in range(count)]) for count in (19, 10))
    sieve = hints.sieve(tables, 16, np.full(16, 1 / 16), decoys, gallery)
    whole = hints.best_hints(tables, sieve, (8, 2), 4, codes)
    monkeypatch.setattr(hints, "PIECE", 2)
    np.testing.assert_array_equal(hints.best_hints(tables, sieve, (8, 2), 4, codes), whole)
    np.testing.assert_array_equal(hints.best_hints(tables, sieve, (8, 2), 4, codes.take(np.array([7]))), whole[7:8])
    full = np.array([scanned(table, codes, g) for g in range(8) for table in tables])
    scores, frames, down, across = hints.fields(whole[:, 0])
    passed = scores > hints.ROUGH // 2
    np.testing.assert_array_equal(np.c_[scores, down, across][passed], full[frames, np.arange(19)][passed])
    assert 0 < passed.sum() < 19 if gallery else (scores == full[..., 0].max(0)).all()


def test_a_halved_table_keeps_the_best_of_four_nodes_about_the_usual_mix():
    table = np.zeros((3, 2, 2), np.int8)
    table[1, 0], table[0, 1], table[2, 1] = (8, -2), (1, 4), (-3, 6)
    assert hints.halved(table.transpose(2, 0, 1), np.array([0.25, 0.75])).tolist() == [[[3], [-4]], [[-1], [2]]]
