"""The inner loop of every sum map: add shifted runs of bytes.

Numba's cache does not see an edit here: delete `__pycache__` under `engine/` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

#: Runs hold values from -16 to 15, so that this many add up within one byte.
GROUP = 8


def run_adder(lanes: int) -> Any:
    """An intrinsic `add(sums, at, runs, origins, first, end, offset)` for int16 sums and int8 runs.

    It does `sums[at:][:lanes] += runs[origins[i] + offset:][:lanes]` for up to GROUP i from `first` until
    `end`. The first `lanes` bytes of `runs` must be 0: they stand in for the runs past `end`, whose int64
    `origins` are still read. It is portable vector IR, because the compiler does not keep byte sums in
    registers by itself.
    """
    narrow, wide = (ir.VectorType(ir.IntType(bits), lanes) for bits in (8, 16))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums, runs, origins = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2, 3))
        at, first, end, offset = args[1], *args[4:]
        total = narrow(None)
        for k in range(GROUP):
            i = builder.add(first, first.type(k))
            start = builder.add(builder.load(builder.gep(origins, [i])), offset)
            start = builder.select(builder.icmp_signed("<", i, end), start, start.type(0))
            run = builder.bitcast(builder.gep(runs, [start]), narrow.as_pointer())
            total = builder.add(total, builder.load(run, align=1))
        target = builder.bitcast(builder.gep(sums, [at]), wide.as_pointer())
        builder.store(builder.add(builder.load(target, align=2), builder.sext(total, wide)), target, align=2)

    @intrinsic
    def add(_: Any, sums: Any, at: Any, runs: Any, origins: Any, first: Any, end: Any, offset: Any) -> Any:
        return types.none(sums, types.int64, runs, origins, types.int64, types.int64, types.int64), generate

    return add
