"""Round 2 for one reference: from the scan's hints to the best pose and its score."""

from typing import NamedTuple

import numpy as np

from outsole.engine import blocks, parts
from outsole.engine.arrays import Array
from outsole.engine.blocks import BLOCK_PX, HALF_BLOCK, SIDE, TILE, Views
from outsole.engine.contract import COMMON
from outsole.engine.dictionary import PART_PX
from outsole.engine.hints import ROUGH, fields
from outsole.engine.kernels import kernel
from outsole.engine.parts import MAP
from outsole.engine.simd import load, store

#: For the first appearance of a part, the common one, and the others.
Trees = tuple[parts.Tree, parts.Tree, parts.Tree]


class Rules(NamedTuple):
    changes: Array  #: see `blocks.refine_pose`
    trees: Trees
    size_spread: float
    appearances_cost: float
    #: A glance leaves the hints as they are, and makes up for it by moving parts twice as far, in cells of 8 px.
    glance: bool


@kernel
def size_weight(pose: Array, spread: float) -> float:
    """The weight of each part's evidence: the size of the pose, times a prior of this `spread` about 1.

    A smaller pose lays more parts on the same print without adding evidence, and would otherwise always win.
    """
    size = np.hypot(pose[0, 0], pose[1, 0])
    return size * np.exp(-((np.log(size) / spread) ** 2))


@kernel
def unpack(structure: Array) -> tuple[Array, Array]:
    """The blocks and the parts' deviations that `reference.pack` stored."""
    rows, columns = np.int64(structure[0]), np.int64(structure[1])
    end = 2 + rows * columns * HALF_BLOCK
    deviations = structure[end : end + (rows - 1) * (columns - 1)]
    return structure[2:end].reshape(rows, columns, HALF_BLOCK), deviations.reshape(rows - 1, columns - 1)


@kernel
def _appearance(
    layer: Array, views: Views, orientation: int, pose: Array, tree: parts.Tree, glance: bool
) -> tuple[Array, Array]:
    packed, deviations = unpack(layer)
    seen = blocks.on_probe(packed, views, orientation, pose)
    maps = blocks.coarse_maps(seen, views, orientation) if glance else blocks.block_maps(seen, views, orientation)
    return parts.part_maps(seen, maps, deviations, tree)


@kernel
def best_appearances(
    layers: Array, names: Array, views: Views, pose: Array, rules: Rules
) -> tuple[Array, Array, Array]:
    """`parts.part_maps` over all the `layers`, and for every part of the sole the name of its best at each place."""
    orientation, trees = blocks.nearest_view(views, pose), rules.trees
    numbers, maps = _appearance(layers[0], views, orientation, pose, trees[0], rules.glance)
    if len(layers) == 1:
        return numbers, maps, np.empty((0, SIDE, TILE), np.uint8)
    # A part that is blank in the first impression scores 0 there, so a further appearance never costs.
    best = np.zeros((unpack(layers[0])[1].size, SIDE, TILE), np.float32)
    chosen, seen = np.ones(best.shape, np.uint8), np.zeros(len(best), np.bool_)
    for k, number in enumerate(numbers):
        store(best, number * MAP, load(maps, k * MAP, MAP))
        seen[number] = True
    for n in range(1, len(layers)):
        tree = trees[1 if names[n] == COMMON else 2]
        numbers, maps = _appearance(layers[n], views, orientation, pose, tree, rules.glance)
        parts.offer(best, chosen, numbers, maps, names[n])
        for number in numbers:
            seen[number] = True
    numbers, count = np.empty(len(best), np.int64), 0
    for number in range(len(best)):
        if seen[number]:
            store(best, count * MAP, load(best, number * MAP, MAP))
            numbers[count] = number
            count += 1
    return numbers[:count], best[:count], chosen


@kernel
def best_fit(
    layers: Array, names: Array, hints: Array, views: Views, frames: Array, rules: Rules
) -> tuple[float, Array, int]:
    """The best score among the hinted poses, its refined pose, and how many of `reference.layers` it took: one or all.

    The first appearance refines each hint, and so does the common one.
    """
    changes, trees, size_spread, cost, glance = rules
    best, shape = (-np.inf, frames[0].copy(), 1), unpack(layers[0])[1].shape
    for hint in hints:
        scanned, frame, down, across = fields(hint)
        if glance and scanned < ROUGH // 2 and hint != hints[0]:
            break
        guess = frames[frame].copy()
        down, across = down * PART_PX + (shape[0] + 1) * BLOCK_PX / 2, across * PART_PX + (shape[1] + 1) * BLOCK_PX / 2
        for axis in range(2):
            guess[axis, 2] += guess[axis, 0] * down + guess[axis, 1] * across
        pose = guess if glance else blocks.refine_pose(unpack(layers[0])[0], views, guess, changes)
        for attempt in range(1 if len(layers) == 1 else 2 if glance else 3):
            if attempt == 2:
                pose = blocks.refine_pose(unpack(layers[1])[0], views, guess, changes)
            count = len(layers) if attempt else 1
            numbers, maps, _ = best_appearances(layers[:count], names, views, pose, rules)
            score = parts.highest(parts.sum_maps(numbers, maps, shape, trees[0])[3]) * size_weight(pose, size_spread)
            if (score := score - cost * (attempt > 0)) > best[0]:
                best = score, pose, count
    return best
