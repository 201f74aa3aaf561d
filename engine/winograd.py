"""Residual 3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), with a quarter of the usual multiplications.

A 6 x 6 tile and the filter are each transformed to 36 values, multiplied, and transformed back to 4 x 4 outputs
(Lavin and Gray, 2016). The points 0, ±A, ±B and infinity keep all 36 at a like size, so that 16 bits are enough.
"""

from typing import Any

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.kernels import inner, kernel
from outsole.engine.products import ROWS, multiply, pack, to_int16
from outsole.engine.simd import load, maximum, store

A, B = 0.5**0.5, 2**0.5
FILTER = np.array([[1, 0, 0], *([1, p, p * p] for p in (A, -A, B, -B)), [0, 0, 1]]) / np.c_[[1, -1.5, -1.5, 6, 6, 1]]
#: Tiles for each product: enough to pay for fetching the filters, and few enough to stay in the cache.
BATCH = 4 * ROWS
LANES = 16
#: Tiles reach this many cells past the maps' last row and column.
SPARE_CELLS = 8


def transform_filters(filters: Array) -> tuple[Array, float]:
    """(3, 3, C, C) to 36 packed matrices, and their step. BLAS would round differently with each number of threads."""
    return pack(
        np.einsum("ij,jkl->ikl", np.kron(FILTER, FILTER).astype(np.float32), filters.reshape(9, *filters.shape[2:]))
    )


@inner
def _forward(values: Array, at: int, stride: int) -> tuple[Any, ...]:
    d0, d1, d2 = load(values, at, LANES), load(values, at + stride, LANES), load(values, at + 2 * stride, LANES)
    at += 3 * stride
    d3, d4, d5 = load(values, at, LANES), load(values, at + stride, LANES), load(values, at + 2 * stride, LANES)
    even_a, odd_a, even_b, odd_b = d4 - 2 * d2, A * (d3 - 2 * d1), d4 - 0.5 * d2, B * (d3 - 0.5 * d1)
    return d0 - 2.5 * d2 + d4, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, d1 - 2.5 * d3 + d5


@inner
def _back(values: Array, at: int, stride: int) -> tuple[Any, ...]:
    m0, m1, m2 = load(values, at, LANES), load(values, at + stride, LANES), load(values, at + 2 * stride, LANES)
    at += 3 * stride
    m3, m4, m5 = load(values, at, LANES), load(values, at + stride, LANES), load(values, at + 2 * stride, LANES)
    even_a, odd_a, even_b, odd_b = m1 + m2, A * (m1 - m2), m3 + m4, B * (m3 - m4)
    return m0 + even_a + even_b, odd_a + odd_b, 0.5 * even_a + 2 * even_b, 0.5 * odd_a + 2 * odd_b + m5


@inner
def span(spans: Array, first: int, end: int, reach: int) -> tuple[int, int]:
    """The columns of rows `first` to `end` that lie up to `reach` below and right of a wanted cell."""
    left, right = 1 << 30, 0
    for row in range(max(0, first - reach), min(end, len(spans))):
        if spans[row, 0] < spans[row, 1]:
            left, right = min(left, spans[row, 0]), max(right, spans[row, 1] + reach)
    return left, right


@kernel
def add_convolution(
    maps: Array, spans: Array, reach: int, dilation: int, filters: Array, step: float, bias: Array, floor: float
) -> None:
    """In place, `maps[y, x]` becomes half of `maps[y + dilation, x + dilation] + max(floor, convolution + bias)`.

    Halving keeps the layers, which grow with depth, within 16 bits.
    maps : (H, W, C) float32 with SPARE_CELLS, scaled so that a value's rounding to a whole number is harmless.
    spans : (n, 2) int64, each row's first and end column. Only cells up to `reach` below and right of those are right.
    """
    width, channels = maps.shape[1:]
    down, across = dilation * width * channels, dilation * channels
    tiles = []
    for top in range(0, len(spans) + reach, 4 * dilation):
        first, end = span(spans, top, top + 4 * dilation, reach)
        for left in range(first, end, 4 * dilation):
            for phase in range(dilation * dilation):
                tiles.append(((top + phase // dilation) * width + left + phase % dilation) * channels)

    # One row more than needed keeps the 36 planes off the same cache sets.
    inputs = np.zeros((36, BATCH + 1, channels), np.int16)
    products = np.empty((36, BATCH + 1, channels), np.float32)
    half, offsets, plane = np.empty(36 * LANES, np.float32), np.arange(0, channels, 2), (BATCH + 1) * channels
    for first in range(0, len(tiles), BATCH):
        count = min(BATCH, len(tiles) - first)
        for n in range(count):
            for channel in range(0, channels, LANES):
                for i in range(6):
                    line = _forward(maps, tiles[first + n] + i * down + channel, across)
                    for j in range(6):
                        store(half, (6 * i + j) * LANES, line[j])
                for j in range(6):
                    line = _forward(half, j * LANES, 6 * LANES)
                    for i in range(6):
                        store(inputs, (6 * i + j) * plane + n * channels + channel, to_int16(line[i]))
        for k in range(36):
            multiply(inputs, k * plane, channels, count, offsets, filters[k], products[k])
        for n in range(count):
            for channel in range(0, channels, LANES):
                for j in range(6):
                    outputs = _back(products, j * plane + n * channels + channel, 6 * plane)
                    for i in range(4):
                        store(half, (6 * i + j) * LANES, outputs[i])
                for i in range(4):
                    outputs = _back(half, 6 * i * LANES, LANES)
                    for j in range(4):
                        at = tiles[first + n] + i * down + j * across + channel
                        change = maximum(outputs[j] * step + load(bias, channel, LANES), floor)
                        store(maps, at, 0.5 * (load(maps, at + down + across, LANES) + change))
