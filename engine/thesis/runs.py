"""The inner loop of every sum map: add shifted runs of bytes."""

import numpy as np
from numba import njit

from outsole.engine.arrays import Array
from outsole.engine.kernels import inner
from outsole.engine.simd import cast, full, load, store

#: Runs hold values from -16 to 15, so that this many add up within one byte.
GROUP = 8


@inner
def group_of(origins: Array, first: int, end: int, blank: int) -> tuple[int, ...]:
    """GROUP int64 origins from `first`, with `blank` for those from `end` on. `origins` must reach that far."""

    def at(k: int) -> int:
        origin = origins[np.uint64(first + k)]
        return origin if first + k < end else blank

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@njit(inline="always")
def add_group(sums: Array, at: int, runs: Array, group: tuple[int, ...], offset: int, lanes: int) -> None:
    """`sums[at:][:lanes] += runs[origin + offset:][:lanes]` for each origin, with int16 sums and int8 runs."""
    total = full(np.int8(0), lanes)
    for k in range(GROUP):
        total += load(runs, group[k] + offset, lanes)
    store(sums, at, load(sums, at, lanes) + cast(total, np.int16))
