"""Matrix products in 16-bit integers: twice as fast as float32, and the same on every machine."""

from typing import Any

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.kernels import inner, kernel
from outsole.engine.simd import cast, full, load, load_repeated, maximum, minimum, pair_products, store

#: The rows and columns of a product that are held in registers.
ROWS, COLUMNS = 6, 16
PAIRS = 2 * COLUMNS
#: The length of the longest packed column. Sums fit 32 bits for rows up to a length of 2 ** 17.
WEIGHT_LENGTH = 1 << 14


def pack(matrix: Array) -> tuple[Array, float]:
    """(..., K, N) floats as (..., N / COLUMNS, K / 2, PAIRS) int16, and the value of one step. K is even."""
    *batch, inputs, outputs = matrix.shape
    step = float(np.sqrt(np.einsum("...kn,...kn->...n", matrix, matrix).max())) / WEIGHT_LENGTH
    levels = np.rint(matrix * (1 / step)).astype(np.int16).reshape(-1, 2, outputs)
    pairs = np.stack([levels[:, 0], levels[:, 1]], 2).reshape(*batch, inputs // 2, -1, PAIRS)
    return np.ascontiguousarray(pairs.swapaxes(-2, -3)), step


@inner
def to_int16(vector: Any) -> Any:
    return cast(minimum(maximum(vector, -32767), 32767), np.int16)


@kernel
def multiply(values: Array, start: int, stride: int, rows: int, offsets: Array, weights: Array, out: Array) -> None:
    """Write the products of `rows` rows of int16 `values` with packed `weights` to (rows, N) float32 `out`.

    Row r holds the pairs of values at `start + r * stride + offsets`, so a convolution needs no copy of its
    patches. `rows` is rounded up to a multiple of ROWS: both arrays must reach that far.
    """
    pairs, width = len(offsets), len(weights) * COLUMNS
    for group in range(len(weights)):
        for row in range(0, rows, ROWS):
            a = b = c = d = e = f = full(np.int32(0), COLUMNS)
            for k in range(pairs):
                weight, at = load(weights, (group * pairs + k) * PAIRS, PAIRS), start + row * stride + offsets[k]
                a += pair_products(load_repeated(values, at, PAIRS), weight)
                b += pair_products(load_repeated(values, at + stride, PAIRS), weight)
                c += pair_products(load_repeated(values, at + 2 * stride, PAIRS), weight)
                d += pair_products(load_repeated(values, at + 3 * stride, PAIRS), weight)
                e += pair_products(load_repeated(values, at + 4 * stride, PAIRS), weight)
                f += pair_products(load_repeated(values, at + 5 * stride, PAIRS), weight)
            at = row * width + group * COLUMNS
            store(out, at, cast(a, np.float32))
            store(out, at + width, cast(b, np.float32))
            store(out, at + 2 * width, cast(c, np.float32))
            store(out, at + 3 * width, cast(d, np.float32))
            store(out, at + 4 * width, cast(e, np.float32))
            store(out, at + 5 * width, cast(f, np.float32))


def product(values: Array, weights: Array) -> Array:
    """(n, K) int16 times packed weights, in their steps."""
    padded, width = np.pad(values, [(0, ROWS), (0, 0)]), values.shape[1]
    out = np.empty((len(padded), len(weights) * COLUMNS), np.float32)
    multiply(padded.reshape(-1, 1, width), 0, width, len(values), np.arange(0, width, 2), weights, out)
    return out[:-ROWS]
