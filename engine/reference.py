"""A reference's responses: measured every 8 px, and packed into blocks of 4-bit values."""

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.basis import CHANNELS, Basis
from outsole.engine.blocks import BLOCK_PX, BLOCK_VALUES, REFERENCE_STEP, REFERENCE_ZERO
from outsole.engine.contrast import normalise

#: The frame is whole blocks of 24 px and whole dictionary parts of 16 px.
FRAME_STEP_PX = 2 * BLOCK_PX


def measure(basis: Basis, image: Array) -> Array:
    """(H, W) uint8 to (6 n, 6 m, CHANNELS) responses. The frame may cut up to 6 px off each edge."""
    cells = tuple(6 * max(1, int(np.ceil(side / FRAME_STEP_PX - 0.25))) for side in image.shape)
    return basis.view(normalise(image / np.float32(255)), np.ones_like(image), np.eye(2), cells, step=2)


def pack(cells: Array) -> Array:
    """Two bytes for the rows and columns of blocks, then the blocks as `blocks.refine_pose` takes them."""
    rows, columns = cells.shape[0] // 3, cells.shape[1] // 3
    levels = (np.rint(cells / REFERENCE_STEP).clip(-7, 7) + REFERENCE_ZERO).astype(np.uint8)
    halves = levels.reshape(rows, 3, columns, 3, CHANNELS).swapaxes(1, 2).reshape(-1, 2, BLOCK_VALUES // 2)
    return np.r_[np.array([rows, columns], np.uint8), (halves[:, 0] | halves[:, 1] << 4).ravel()]


def packed_blocks(structure: Array) -> Array:
    return structure[2:].reshape(structure[0], structure[1], BLOCK_VALUES // 2)
