"""What the machine allows: the scan against the speed of the cache, and the cost of Ray's messages."""

import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from benchmarks.common import SCALE, markdown
from outsole.engine.arrays import Array
from outsole.engine.hints import OVERHANG
from outsole.engine.scan import Codes
from outsole.engine.simd import full, load, total
from outsole.engine.threads import THREADS, parallel
from outsole.index_builder.images import read_image
from outsole.index_builder.snapshot import Snapshot

#: About the size of a probe's table, and so in the same level of the cache.
TABLE_BYTES, ROUNDS = 1 << 18, 40_000


@njit(nogil=True)
def _add_up(values: Array, rounds: int) -> int:
    sums = full(np.int8(0), 128)
    for n in range(rounds):
        for at in range(n % 2 * 128, len(values), 128):
            sums += load(values, at, 128)
    return total(sums)


def _bytes_per_second() -> float:
    table = np.ones(TABLE_BYTES + 64, np.int8)
    table = table[-table.ctypes.data % 64 :][:TABLE_BYTES]
    _add_up(table, 1)
    started = time.perf_counter()
    list(parallel(lambda _: _add_up(table, ROUNDS), range(THREADS)))
    return THREADS * ROUNDS * TABLE_BYTES / (time.perf_counter() - started)


def _overlaps(first: int, second: int, overhang: int) -> int:
    """Along one axis, how many pairs of nodes meet over all shifts."""
    shifts = np.arange(min(0, first - second) - overhang, max(0, first - second) + overhang + 1)
    return int((np.minimum(first, second + shifts) - np.maximum(0, shifts)).clip(0).sum())


def _prepared(snapshot: Snapshot, probes: list[Path]) -> list[Any]:
    return [snapshot.model.prepare(read_image(probe, SCALE), None, True) for probe in probes]


def scan_table(snapshot: Snapshot, probes: list[Path]) -> str:
    codes, prepared = Codes.join([shard.codes() for shard in snapshot.shards()[:16]]), _prepared(snapshot, probes)
    snapshot.model.scan(prepared[0], codes)
    started = time.perf_counter()
    for probe in prepared:
        snapshot.model.scan(probe, codes)
    seconds, tables = time.perf_counter() - started, [table for probe in prepared for table in probe.tables]
    additions = sum(
        count * _overlaps(table.shape[1], shape[0], OVERHANG[0]) * _overlaps(table.shape[2], shape[1], OVERHANG[1])
        for shape, count in zip(
            *(each.tolist() for each in np.unique(codes.shapes, axis=0, return_counts=True)), strict=True
        )
        for table in tables
    )
    rate, limit, pairs = additions / seconds, _bytes_per_second(), len(tables) * len(codes.shapes)
    rows = [
        ["One reference in one view, on one core", f"{1e6 * THREADS * seconds / pairs:.1f} µs"],
        ["Useful byte additions", f"{rate / 1e9:.0f} billion a second"],
        ["The machine's limit: aligned additions from the second-level cache", f"{limit / 1e9:.0f} billion a second"],
        ["Share of the limit", f"{100 * rate / limit:.0f}%"],
    ]
    return markdown(["Scan", "Measured"], rows)


def message_costs(snapshot: Snapshot, probes: list[Path]) -> tuple[float, float]:
    """The seconds for each of many calls to an actor, and the median bytes of a prepared probe. Ray must be running."""
    import ray

    @ray.remote(num_cpus=0)
    class Echo:
        def answer(self, hints: Array) -> Array:
            return hints

    actor: Any = Echo.remote()  # type: ignore[attr-defined]
    hints = np.zeros((600, 6), np.int64)
    ray.get(actor.answer.remote(hints))
    started = time.perf_counter()
    ray.get([actor.answer.remote(hints) for _ in range(256)])
    seconds = (time.perf_counter() - started) / 256
    return seconds, float(np.median([len(pickle.dumps(probe)) for probe in _prepared(snapshot, probes)]))
