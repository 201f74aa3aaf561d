"""Round 2 for one reference: from the scan's hints to the best pose and its score."""

from typing import Any

import numpy as np

from outsole.engine import blocks, parts
from outsole.engine.arrays import Array
from outsole.engine.blocks import BLOCK_PX, HALF_BLOCK, Views
from outsole.engine.dictionary import PART_PX
from outsole.engine.hints import FIELD_BITS, FIELD_ZERO
from outsole.engine.kernels import kernel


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
def best_fit(
    structure: Array, hints: Array, views: Views, frames: Array, changes: Array, tree: parts.Tree, size_spread: float
) -> tuple[float, Array, int, Any]:
    """The best score among the hinted poses, with its refined pose, its orientation and `parts.sum_maps`."""
    packed, deviations = unpack(structure)
    fits = []
    for hint in hints:
        pose = frames[hint >> 2 * FIELD_BITS & 2 * FIELD_ZERO - 1].copy()
        down = ((hint >> FIELD_BITS & 2 * FIELD_ZERO - 1) - FIELD_ZERO) * PART_PX + packed.shape[0] * BLOCK_PX / 2
        across = ((hint & 2 * FIELD_ZERO - 1) - FIELD_ZERO) * PART_PX + packed.shape[1] * BLOCK_PX / 2
        for axis in range(2):
            pose[axis, 2] += pose[axis, 0] * down + pose[axis, 1] * across
        pose = blocks.refine_pose(packed, views, pose, changes)
        orientation = blocks.nearest_view(views, pose)
        seen = blocks.on_probe(packed, views, orientation, pose)
        maps = parts.sum_maps(seen, blocks.block_maps(seen, views, orientation), deviations, tree)
        fits.append((parts.highest(maps[3]) * size_weight(pose, size_spread), pose, orientation, maps))
    best = fits[0]
    for fit in fits:
        if fit[0] > best[0]:
            best = fit
    return best
