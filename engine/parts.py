"""Round 2's tree: 48 px parts that move within 144 px regions that move within the sole.

A part is 2 x 2 blocks, and neighbouring parts overlap by one block. Sum and max maps alternate from
the parts up, and backtracking gives the interpretation. A part's occlusion is summed out: its score is
log(1/2 + 1/2 of a visible part's likelihood ratio), so a hidden part costs log 2 at most. One off the probe scores 0.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from outsole.engine.arrays import Array

REGION_PARTS = 6
#: Keeps a nearly blank part from being scaled up to full strength.
ENERGY_FLOOR = 2.0
#: A part's correlation with the probe lies in [-1, 1].
CORRELATION_BINS = 256


class Tree(NamedTuple):
    """How parts are scored and may move. Scores are in nats, and moves in cells of 4 px."""

    part_llr: Array  #: (CORRELATION_BINS,) float32: a part's score at each correlation
    part_reach: int
    part_cost: float  #: for each squared cell
    region_reach: int
    region_cost: float


@njit(cache=True, nogil=True, fastmath=True)
def part_maps(products: Array, energy: Array, seen: Array) -> tuple[Array, Array]:
    """From `blocks.block_maps`, each part's correlation map and whether it lies on the probe."""
    rows, columns, side = energy.shape[0] - 1, energy.shape[1] - 1, products.shape[2]
    flat = products.reshape((rows + 1, columns + 1, side * side))
    correlation, on_probe = np.empty((rows, columns, side * side), np.float32), np.empty((rows, columns), np.bool_)
    for y in range(rows):
        for x in range(columns):
            own = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            scale = np.float32(1 / (6 * np.sqrt(own + ENERGY_FLOOR)))
            for i in range(side * side):
                total = flat[y, x, i] + flat[y, x + 1, i] + flat[y + 1, x, i] + flat[y + 1, x + 1, i]
                correlation[y, x, i] = total * scale
            on_probe[y, x] = seen[y, x] or seen[y, x + 1] or seen[y + 1, x] or seen[y + 1, x + 1]
    return correlation.reshape((rows, columns, side, side)), on_probe


@njit(cache=True, nogil=True, fastmath=True)
def _spread_along(maps: Array, reach: int, cost: float) -> Array:
    """The best value within `reach` along the middle of three axes, less the quadratic cost."""
    lines, side, count = maps.shape
    out = maps.copy()
    for i in range(lines):
        for j in range(side):
            for k in range(max(0, j - reach), min(side, j + reach + 1)):
                price = np.float32(cost * (k - j) ** 2)
                for n in range(count):
                    out[i, j, n] = max(out[i, j, n], maps[i, np.uint64(k), n] - price)
    return out


@njit(cache=True, nogil=True)
def _spread(maps: Array, reach: int, cost: float) -> Array:
    """For (side, side, n) maps, the best value within `reach` of each place, less the quadratic cost."""
    side, _, count = maps.shape
    across = _spread_along(maps, reach, cost)
    return _spread_along(across.reshape((1, side, side * count)), reach, cost).reshape(maps.shape)


@njit(cache=True, nogil=True)
def _source(maps: Array, n: int, y: int, x: int, reach: int, cost: float) -> tuple[int, int]:
    """Where `_spread` took its value at (y, x) from."""
    best = y, x, maps[y, x, n] * 1.0
    for i in range(max(0, y - reach), min(len(maps), y + reach + 1)):
        for j in range(max(0, x - reach), min(len(maps), x + reach + 1)):
            value = maps[i, j, n] - cost * ((i - y) ** 2 + (j - x) ** 2)
            if value > best[2]:
                best = i, j, value
    return best[0], best[1]


@njit(cache=True, nogil=True, fastmath=True)
def interpret(correlation: Array, on_probe: Array, tree: Tree) -> tuple[float, Array]:
    """The best score of the tree, and how each part took part in it.

    Returns the score and (n, 6) float32 rows for the parts that lie on the probe: row, column, moves
    down and across in cells, correlation, and score before the cost of moving.
    """
    rows, columns, side, _ = correlation.shape
    ys, xs = np.nonzero(on_probe)
    across = (columns - 1) // REGION_PARTS + 1
    region_of = ys // REGION_PARTS * across + xs * across // columns
    visible = np.empty((side, side, len(ys)), np.float32)
    for n in range(len(ys)):
        own = correlation[ys[n], xs[n]]
        for i in range(side):
            for j in range(side):
                level = (own[i, j] + np.float32(1)) * np.float32(CORRELATION_BINS / 2)
                visible[i, j, n] = tree.part_llr[np.uint64(min(max(int(level), 0), CORRELATION_BINS - 1))]
    placed = _spread(visible, tree.part_reach, tree.part_cost)
    regions = np.zeros((side, side, ((rows - 1) // REGION_PARTS + 1) * across), np.float32)
    for i in range(side):
        for j in range(side):
            for n in range(len(ys)):
                regions[i, j, np.uint64(region_of[n])] += placed[i, j, n]
    sole = _spread(regions, tree.region_reach, tree.region_cost).sum(2)
    top = sole.argmax()

    parts = np.empty((len(ys), 6), np.float32)
    sources = [
        _source(regions, n, top // side, top % side, tree.region_reach, tree.region_cost)
        for n in range(regions.shape[2])
    ]
    for n in range(len(ys)):
        y, x = sources[region_of[n]]
        i, j = _source(visible, n, y, x, tree.part_reach, tree.part_cost)
        parts[n, 0], parts[n, 1], parts[n, 2], parts[n, 3] = ys[n], xs[n], i - side // 2, j - side // 2
        parts[n, 4], parts[n, 5] = correlation[ys[n], xs[n], i, j], visible[i, j, n]
    return float(sole.ravel()[top]), parts
