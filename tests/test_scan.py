import numpy as np
import oracle
import pytest

from outsole.engine.scan import MAX_PARTS, OVERHANG_COLUMNS, OVERHANG_ROWS, TABLE_LIMIT, Codes, scan


def random_grid(rng, codes):
    grid = rng.integers(codes, size=rng.integers(1, 16, 2))
    return np.where(rng.random(grid.shape) < rng.random(), grid, -1)


@pytest.mark.parametrize("seed", range(20))
def test_scan_matches_oracle_whatever_else_is_in_the_shard(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(-TABLE_LIMIT, TABLE_LIMIT + 1, (9, *rng.integers(1, 24, 2)), np.int8)
    grids = [random_grid(rng, 9) for _ in range(4)]
    expected = [list(oracle.scan(table, grid, (OVERHANG_ROWS, OVERHANG_COLUMNS))) for grid in grids]
    assert scan(table, Codes.join([Codes.pack(grids[:1]), Codes.pack(grids[1:])])).tolist() == expected
    assert [scan(table, Codes.pack([grid]))[0].tolist() for grid in grids] == expected


def test_planted_fragment_is_found_at_its_shift():
    grid = np.random.default_rng(0).integers(200, size=(37, 14))
    table = np.zeros((200, 8, 9), np.int8)
    table[grid[20:28, 3:12], *np.indices((8, 9))] = 3
    assert scan(table, Codes.pack([grid])).tolist() == [[3 * 72, -20, -3]]


def test_the_largest_impression_does_not_overflow():
    grid = np.where(np.arange(2500) < MAX_PARTS, 0, -1).reshape(50, 50)
    assert scan(np.full((1, 50, 50), TABLE_LIMIT, np.int8), Codes.pack([grid]))[0, 0] == MAX_PARTS * TABLE_LIMIT
