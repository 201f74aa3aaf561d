"""The inner loop of every sum map: add shifted runs of bytes.

Numba's cache does not see an edit here: delete `__pycache__` under `engine/` after one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from outsole.engine.arrays import Array

#: Runs hold values from -16 to 15, so that this many add up within one byte.
GROUP = 8


@njit(cache=True, nogil=True, inline="always")
def group_of(origins: Array, first: int, end: int, blank: int) -> tuple[int, ...]:
    """GROUP int64 origins from `first`, with `blank` for those from `end` on. `origins` must reach that far."""

    def at(k: int) -> int:
        origin = origins[np.uint64(first + k)]
        return origin if first + k < end else blank

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


def run_adder(lanes: int) -> Any:
    """An intrinsic `add(sums, at, runs, group, offset)` for int16 sums and int8 runs.

    It does `sums[at:][:lanes] += runs[origin + offset:][:lanes]` for each origin of a `group_of`. It is portable
    vector IR, because the compiler does not keep byte sums in registers by itself.
    """
    narrow, wide = (ir.VectorType(ir.IntType(bits), lanes) for bits in (8, 16))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums, runs = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2))
        at, group, offset = args[1], args[3], args[4]
        total = narrow(None)
        for k in range(GROUP):
            start = builder.gep(runs, [builder.add(builder.extract_value(group, k), offset)])
            total = builder.add(total, builder.load(builder.bitcast(start, narrow.as_pointer()), align=1))
        target = builder.bitcast(builder.gep(sums, [at]), wide.as_pointer())
        builder.store(builder.add(builder.load(target, align=2), builder.sext(total, wide)), target, align=2)

    @intrinsic
    def add(_: Any, sums: Any, at: Any, runs: Any, group: Any, offset: Any) -> Any:
        return types.none(sums, types.int64, runs, types.UniTuple(types.int64, GROUP), types.int64), generate

    return add
