"""Round 2's tree: 48 px parts that move within 144 px regions that move within the sole.

A part is 2 x 2 blocks, and neighbouring parts overlap by one block. Its product with the probe is counted in standard
deviations of what unrelated prints give it, so that a rare part says more than a stripe. Its occlusion is summed out at
a prior of one half, so a hidden part costs log 2 at most. One off the probe scores 0. A part with several
appearances takes the best of them at each place.
"""

from typing import Any, NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.blocks import REACH, SIDE, TILE, Blocks
from outsole.engine.kernels import inner, kernel
from outsole.engine.simd import full, largest, load, maximum, minimum, shifted, store

REGION_PARTS = 6
#: A stored standard deviation counts in these steps.
DEVIATION_STEP = 1 / 128
MAP = SIDE * TILE
#: Shuts the lane of a map's line that is no displacement.
CEILING = np.array([1e30] * SIDE + [-1e30], np.float32)


class Tree(NamedTuple):
    """A visible part's log odds are `slope * z + offset` at z standard deviations. Moves cost by the squared cell."""

    slope: float
    offset: float
    convexity: float  #: times the square of positive log odds, since a visible part's z spreads wider
    part_cost: float
    region_cost: float


@inner
def _evidence(log_odds: Any, convexity: float) -> Any:
    """About log(1 + odds), by a cubic near 0, and the convex term."""
    rise, near = maximum(log_odds, 0), maximum(1 - 0.25 * maximum(log_odds, 0 - log_odds), 0)
    return rise * (1 + convexity * rise) + np.log(2) * near * near * near


@inner
def _add_best_moves(maps: Array, n: int, cost: float, scratch: Array, sums: Array, to: int) -> None:
    """Add to map `to` of `sums` the best of map `n` within REACH of each place, less the quadratic cost."""
    for i in range(SIDE):
        line = minimum(load(maps, n * MAP + i * TILE, TILE), load(CEILING, 0, TILE))
        best = maximum(line, maximum(shifted(line, 1), shifted(line, -1)) - cost)
        best = maximum(best, maximum(shifted(line, 2), shifted(line, -2)) - 4 * cost)
        store(scratch, i * TILE, maximum(best, maximum(shifted(line, 3), shifted(line, -3)) - 9 * cost))
    for i in range(SIDE):
        best = load(scratch, i * TILE, TILE)
        for k in range(SIDE):
            if 0 < abs(k - i) <= REACH:
                best = maximum(best, load(scratch, k * TILE, TILE) - cost * (k - i) ** 2)
        store(sums, to * MAP + i * TILE, load(sums, to * MAP + i * TILE, TILE) + best)


@kernel
def part_maps(blocks: Blocks, products: Array, deviations: Array, tree: Tree) -> tuple[Array, Array]:
    """The parts of one appearance, from `blocks.block_maps` and each part's (rows, columns) uint8 deviation.

    Returns the raster numbers of those that lie on the probe, and their (SIDE, TILE) float32 score maps. A part whose
    deviation is 0 lacks this appearance.
    """
    rows, columns = deviations.shape
    slots = np.full((rows + 1) * (columns + 1), -1)
    for k, number in enumerate(blocks.numbers):
        slots[number] = k
    numbers, parts, n = np.empty(rows * columns, np.int64), np.empty((rows * columns, SIDE, TILE), np.float32), 0
    for y in range(rows):
        for x in range(columns):
            product, count = full(np.float32(0), MAP), 0
            for corner in range(4):
                k = slots[(y + corner // 2) * (columns + 1) + x + corner % 2]
                if k >= 0:
                    product += load(products, k * MAP, MAP)
                    count += 1
            if count and deviations[y, x]:
                log_odds = product * (tree.slope / (DEVIATION_STEP * deviations[y, x])) + tree.offset
                store(parts, n * MAP, _evidence(log_odds, tree.convexity) - np.log(2) * count / 4)
                numbers[n] = y * columns + x
                n += 1
    return numbers[:n], parts[:n]


@kernel
def offer(best: Array, chosen: Array, numbers: Array, parts: Array, appearance: int) -> None:
    """Raise the `best` maps of those parts to this appearance's, and mark it as `chosen` wherever it is the better."""
    for k, number in enumerate(numbers):
        for i in range(SIDE):
            for j in range(SIDE):
                if parts[k, i, j] > best[number, i, j]:
                    best[number, i, j], chosen[number, i, j] = parts[k, i, j], appearance


@kernel
def sum_maps(numbers: Array, parts: Array, shape: tuple[int, int], tree: Tree) -> tuple[Array, Array, Array, Array]:
    """Sum and max maps from the parts up, in a sole with that `shape` of parts.

    Returns the parts' (n, 3) rows, columns and regions, and the score maps of the parts, of the regions and of the
    sole, each before its own move.
    """
    rows, columns = shape
    across, places = (columns - 1) // REGION_PARTS + 1, np.empty((len(numbers), 3), np.int64)
    regions = np.zeros((((rows - 1) // REGION_PARTS + 1) * across, SIDE, TILE), np.float32)
    sole, scratch = np.zeros((SIDE, TILE), np.float32), np.empty(MAP, np.float32)
    for n, number in enumerate(numbers):
        y, x = divmod(number, columns)
        places[n, 0], places[n, 1], places[n, 2] = y, x, y // REGION_PARTS * across + x * across // columns
        _add_best_moves(parts, n, tree.part_cost, scratch, regions, places[n, 2])
    for region in range(len(regions)):
        _add_best_moves(regions, region, tree.region_cost, scratch, sole, 0)
    return places, parts, regions, sole


@inner
def highest(scores: Array) -> float:
    best = load(scores, 0, TILE)
    for i in range(1, SIDE):
        best = maximum(best, load(scores, i * TILE, TILE))
    return largest(minimum(best, load(CEILING, 0, TILE)))


def _sources(maps: Array, targets: Array, cost: float) -> Array:
    """For each map, the (row, column) from which `_add_best_moves` took its value at the target."""
    moves = np.moveaxis(np.indices((SIDE, SIDE)), 0, 2).reshape(-1, 2) - targets[:, None]
    values = maps[..., :SIDE].reshape(len(maps), SIDE * SIDE) - cost * np.square(moves).sum(2)
    return np.column_stack(np.divmod(np.where(np.abs(moves).max(2) <= REACH, values, -np.inf).argmax(1), SIDE))


def backtrack(maps: tuple[Array, ...], tree: Tree) -> tuple[Array, Array]:
    """From `sum_maps`, each part's (down, across) move in cells, and its score before the cost of moving."""
    places, parts, regions, sole = maps
    root = np.array([divmod(sole[:, :SIDE].argmax(), SIDE)])
    landed = _sources(parts, _sources(regions, root, tree.region_cost)[places[:, 2]], tree.part_cost)
    return landed - REACH, parts[np.arange(len(parts)), *landed.T]
