"""A reference's responses: measured every 8 px, and packed into blocks of 4-bit values."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outsole.engine.arrays import Array
from outsole.engine.basis import CHANNELS, Basis
from outsole.engine.blocks import BLOCK_PX, BLOCK_VALUES, HALF_BLOCK, REFERENCE_STEP, REFERENCE_ZERO
from outsole.engine.contrast import normalise
from outsole.engine.parts import DEVIATION_STEP
from outsole.engine.products import pack as pack_weights
from outsole.engine.products import product

#: The frame is whole blocks of 24 px and whole dictionary parts of 16 px.
FRAME_STEP_PX = 2 * BLOCK_PX
PART_CELLS = 6
#: Keeps a nearly blank part from being scaled up to full strength.
DEVIATION_FLOOR = 0.25


def measure(basis: Basis, image: Array) -> Array:
    """(H, W) uint8 to (6 n, 6 m, CHANNELS) responses. The frame may cut up to 6 px off each edge."""
    cells = tuple(6 * max(1, int(np.ceil(side / FRAME_STEP_PX - 0.25))) for side in image.shape)
    return basis.view(normalise(image / np.float32(255)), np.ones_like(image), np.eye(2), cells, step=2)


def part_covariance(lags: Array) -> tuple[Array, float]:
    """The packed second moments of a part's values, from the (11, 11, C, C) ones of two cells at each offset."""
    y, x = np.divmod(np.arange(PART_CELLS**2), PART_CELLS)
    pairs = lags[y - y[:, None] + PART_CELLS - 1, x - x[:, None] + PART_CELLS - 1]
    return pack_weights(pairs.transpose(2, 0, 3, 1).reshape(CHANNELS * len(y), -1).astype(np.float32))


def deviations(levels: Array, covariance: tuple[Array, float]) -> Array:
    """The standard deviation of each part's product with unrelated prints, from cells in int16 REFERENCE_STEPs."""
    windows, (weights, step) = sliding_window_view(levels, (PART_CELLS, PART_CELLS), (0, 1))[::3, ::3], covariance
    values = windows.reshape(-1, CHANNELS * PART_CELLS**2)
    variance = (product(values, weights) * values).sum(1).reshape(windows.shape[:2]) * (step * REFERENCE_STEP**2)
    return np.sqrt(variance.clip(0) + DEVIATION_FLOOR**2)


def pack(cells: Array, codes: Array, covariance: tuple[Array, float], parts: Array | bool = True) -> Array:
    """A layer: two bytes for the rows and columns of blocks, the blocks, the deviations of `parts`, and scan codes."""
    rows, columns = cells.shape[0] // 3, cells.shape[1] // 3
    levels = np.rint(cells / REFERENCE_STEP).clip(-7, 7).astype(np.int16)
    spread = np.rint(deviations(levels, covariance) / DEVIATION_STEP).clip(1, 255) * parts
    stored = (levels + REFERENCE_ZERO).astype(np.uint8).reshape(rows, 3, columns, 3, CHANNELS).swapaxes(1, 2)
    halves = stored.reshape(-1, BLOCK_VALUES // HALF_BLOCK, HALF_BLOCK)
    pieces = [rows, columns], halves[:, 0] | halves[:, 1] << 4, spread, codes.astype("<i2").view(np.uint8)
    return np.concatenate(pieces, None, dtype=np.uint8, casting="unsafe")


def doubted(layer: Array, factor: float) -> Array:
    """With its parts' deviations raised by `factor`, so that each says less."""
    (rows, columns), raised = layer[:2].tolist(), layer.copy()
    spread = raised[2 + rows * columns * HALF_BLOCK :][: (rows - 1) * (columns - 1)]
    spread[:] = np.rint(spread * factor).clip(0, 255)
    return raised


def stack(first: Array, further: Mapping[int, Array]) -> Array:
    """A structure: the first impression's layer, those of further appearances, and a byte that names each of those."""
    return np.concatenate([first, *further.values(), np.array(list(further), np.uint8)])


def layers(structure: Array) -> tuple[Array, Array]:
    """A structure's (n, bytes) layers, and their (n,) names."""
    rows, columns = structure[:2].tolist()
    size = 2 + rows * columns * HALF_BLOCK + (rows - 1) * (columns - 1) + 2 * (rows * 3 // 2) * (columns * 3 // 2)
    count = (len(structure) + 1) // (size + 1)
    stacked = structure[: count * size].reshape(count, size)
    # Whatever its source, the kernels get one kind of array, and so are compiled once.
    stacked.flags.writeable = False
    return stacked, np.array([1, *structure[count * size :]], np.uint8)


def codes_of(layer: Array) -> Array:
    rows, columns = (int(blocks) * 3 // 2 for blocks in layer[:2])
    return layer[-2 * rows * columns :].copy().view("<i2").reshape(rows, columns)
