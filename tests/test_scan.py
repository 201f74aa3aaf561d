import numpy as np
import oracle
import pytest

from outsole.engine import hints, symmetry
from outsole.engine.scan import MAX_PARTS, TABLE_LIMIT, Codes, lay_out, scan


def random_grid(rng, codes):
    grid = rng.integers(codes, size=rng.integers(1, 20, 2))
    return np.where(rng.random(grid.shape) < rng.random(), grid, -1)


def random_table(rng, most):
    return rng.integers(-TABLE_LIMIT, TABLE_LIMIT + 1, (*rng.integers(1, most, 2), 16), np.int8)


def scanned(table, codes, g=0, stride=1):
    rows = np.arange(len(codes.shapes))
    return scan(lay_out(table, g), codes.grids, codes.starts(), codes.shapes, rows, (5, 3), stride).tolist()


@pytest.mark.parametrize("seed", range(24))
def test_scan_matches_oracle_whatever_else_is_in_the_shard(seed):
    rng, g, stride = np.random.default_rng(seed), seed % 8, 1 + seed // 16
    table, grids = random_table(rng, 30), [random_grid(rng, 16) for _ in range(3)]
    moved = symmetry.move_responses(table, g)
    expected = [list(oracle.scan(moved, grid[::stride, ::stride], (5, 3))) for grid in grids]
    codes = Codes.join([Codes.pack(grids[:1]), Codes.pack(grids[1:])])
    assert scanned(table, codes, g, stride) == expected
    assert scanned(table, codes.take(np.array([2, 0])), g, stride) == [expected[2], expected[0]]


def test_planted_fragment_is_found_at_its_shift():
    grid = np.random.default_rng(0).integers(200, size=(37, 14))
    table = np.zeros((8, 9, 200), np.int8)
    table[*np.indices((8, 9)), grid[20:28, 3:12]] = 3
    assert scanned(table, Codes.pack([grid])) == [[3 * 72, -20, -3]]


def test_the_largest_impression_does_not_overflow():
    grid = np.where(np.arange(2500) < MAX_PARTS, 0, -1).reshape(50, 50)
    assert scanned(np.full((50, 50, 8), TABLE_LIMIT, np.int8), Codes.pack([grid]))[0][0] == MAX_PARTS * TABLE_LIMIT


@pytest.mark.parametrize("keep", [0, 5])
def test_hints_do_not_depend_on_the_batches(monkeypatch, keep):
    rng = np.random.default_rng(keep)
    tables, codes = (
        (random_table(rng, 12), random_table(rng, 12)),
        Codes.pack([random_grid(rng, 16) for _ in range(11)]),
    )
    rough = tuple(hints.halved(table, np.full(16, 1 / 16)) for table in tables if keep)
    whole = hints.best_hints(tables, rough, (8, 2), keep, 4, codes)
    monkeypatch.setattr(hints, "PIECE", 2)
    monkeypatch.setattr(hints, "SLAB", 5)
    np.testing.assert_array_equal(hints.best_hints(tables, rough, (8, 2), keep, 4, codes), whole)
    best = np.max([np.array(scanned(table, codes, g))[:, 0] for table in tables for g in range(8)], 0)
    scores = whole[:, 0] >> 3 * hints.FIELD_BITS
    assert (scores <= best).all() if keep else (scores == best).all()
