"""3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), with a quarter of the usual multiplications.

A 6 x 6 tile and the filter are each transformed to 36 values, multiplied, and transformed back to
4 x 4 outputs (Lavin and Gray, 2016). Every step is one matrix product.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from outsole.engine.arrays import Array

#: Tiles for each product: enough to keep BLAS busy, and few enough to stay in the cache.
BAND_TILES = 160


def _toom_cook() -> list[Array]:
    """The transforms of inputs, filters and outputs, by interpolation at five points and infinity."""

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander([0, 1, -1, 2, -0.5], terms, increasing=True), np.eye(terms)[-1]])

    return [np.kron(m, m).astype(np.float32) for m in (np.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4).T)]


INPUT, FILTER, OUTPUT = _toom_cook()


def transform_filters(filters: Array) -> Array:
    """(3, 3, inputs, outputs) to (36, inputs, outputs)."""
    return np.tensordot(FILTER, filters.reshape(9, *filters.shape[2:]), 1)


def _tiles(maps: Array, side: int, dilation: int) -> Array:
    """A (side, side, rows, dilation, columns, dilation, channels) view of tiles that start four cells apart."""
    rows, columns = ((length // dilation - side) // 4 + 1 for length in maps.shape[:2])
    down, across, channel = maps.strides
    strides = (dilation * down, dilation * across, 4 * dilation * down, down, 4 * dilation * across, across, channel)
    return as_strided(maps, (side, side, rows, dilation, columns, dilation, maps.shape[2]), strides)


def _whole_tiles(shape: tuple[int, ...], side: int, dilation: int) -> tuple[int, ...]:
    overlap, step = (side - 4) * dilation, 4 * dilation
    return tuple(-(-(length - overlap) // step) * step + overlap for length in shape[:2])


def transformed_bands(maps: Array, transform: Array, dilation: int) -> Iterator[Array]:
    """`transform` times the tiles of (H, W, channels) maps: (36, tiles, channels), a few rows at a time."""
    side = round(transform.shape[1] ** 0.5)
    padded = np.zeros((*_whole_tiles(maps.shape, side, dilation), maps.shape[2]), np.float32)
    padded[: maps.shape[0], : maps.shape[1]] = maps
    tiles = _tiles(padded, side, dilation)
    bands = min(tiles.shape[2], max(1, round(tiles[0, 0, ..., 0].size / BAND_TILES)))
    for band in np.array_split(tiles, bands, 2):
        yield (transform @ band.reshape(side * side, -1)).reshape(36, -1, maps.shape[2])


def convolve(maps: Array, filters: Array, dilation: int) -> Array:
    """The valid correlation of (H, W, inputs) float32 maps with transformed filters."""
    rows, columns = (length - 2 * dilation for length in maps.shape[:2])
    out = np.empty((*_whole_tiles((rows, columns), 4, dilation), filters.shape[2]), np.float32)
    tiles, top = _tiles(out, 4, dilation), 0
    for band in transformed_bands(maps, INPUT, dilation):
        values = (OUTPUT @ (band @ filters).reshape(36, -1)).reshape(4, 4, -1, *tiles.shape[3:])
        tiles[:, :, top : top + values.shape[2]] = values
        top += values.shape[2]
    return out[:rows, :columns]
