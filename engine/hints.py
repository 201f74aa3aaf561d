"""Round 1 over all of a probe's views: each impression's score, and hints at the poses where it fits best."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from outsole.engine.arrays import Array
from outsole.engine.scan import TABLE_LIMIT, Codes, lay_out, scan
from outsole.engine.threads import parallel

#: A hint packs the score, the frame and the shifts down and across, so the larger hint is the better.
FIELD_BITS = 12
FIELD_MASK, FIELD_ZERO = (1 << FIELD_BITS) - 1, 1 << (FIELD_BITS - 1)
#: How far, in nodes of 16 px, the smaller of probe and reference may stick out of the larger.
OVERHANG = (5, 3)
#: Impressions for each task: enough to pay for laying out its table. Eight pieces' hints are in memory at a time.
PIECE = 1 << 13
#: Beyond so many pairs of an impression and a frame, a rough scan picks a share of them for the full one.
SIEVED_PAIRS = 100_000
#: That share is the root of this number over that of the pairs, within these limits.
#: A smaller one loses more faint prints.
SHARE_PAIRS, LEAST_SHARE, MOST_SHARE = 40_000, 0.03, 1 / 3
#: Added to a rough scan's score, which so comes after every full one.
ROUGH = -(1 << 16)


class Sieve(NamedTuple):
    """A rough scan. Only where it reaches the `floor` is an impression scanned in full."""

    tables: tuple[Array, ...]
    floor: int


@register_jitable
def fields(hints: Any) -> tuple[Any, Any, Any, Any]:
    """The score, the frame, and the shifts down and across in nodes of 16 px."""
    down, across = (hints >> FIELD_BITS & FIELD_MASK) - FIELD_ZERO, (hints & FIELD_MASK) - FIELD_ZERO
    return hints >> 3 * FIELD_BITS, hints >> 2 * FIELD_BITS & FIELD_MASK, down, across


def _packed(score: Any, frame: int, down: Any, across: Any) -> Any:
    return ((score << FIELD_BITS | frame) << FIELD_BITS | down + FIELD_ZERO) << FIELD_BITS | across + FIELD_ZERO


def halved(table: Array, prior: Array) -> Array:
    """A (codes, rows, columns) table for every fourth part: the best of each 2 x 2 nodes, about a mean of 0."""
    even = np.pad(table, [(0, 0), (0, table.shape[1] % 2), (0, table.shape[2] % 2)])
    rows = np.maximum(even[:, 0::2], even[:, 1::2])
    best = np.maximum(rows[..., 0::2], rows[..., 1::2])
    return (best - np.rint(np.einsum("kij,k->ij", best, prior)).astype(np.int8)).clip(-TABLE_LIMIT, TABLE_LIMIT)


def frame_hints(
    tables: tuple[Array, ...], frame: int, grids: Array, starts: Array, shapes: Array, stride: int, peaks: int
) -> Array:
    """The (n, peaks) best hints of some grids in one frame: a (codes, rows, columns) table in one symmetry."""
    g, view = divmod(frame, len(tables))
    overhang = (-(-OVERHANG[0] // stride), -(-OVERHANG[1] // stride))
    found = scan(lay_out(tables[view], g), grids, starts, shapes, overhang, stride, peaks)
    score, down, across = found.astype(np.int64).transpose(2, 0, 1)
    return _packed(score + ROUGH * (stride > 1), frame, down * stride, across * stride)


def _fill(hints: Array, tables: tuple[Array, ...], codes: Codes, starts: Array, stride: int, floor: int) -> None:
    """Scan again wherever the (frames, n) `hints` of the grids at `starts` reach the `floor`."""
    wanted = [np.flatnonzero(own >= floor) for own in hints]

    def task(place: tuple[int, int]) -> None:
        first, frame = place
        if len(rows := wanted[frame][first : first + PIECE]):
            found = frame_hints(tables, frame, codes.grids, starts[rows], codes.shapes[rows], stride, 1)
            hints[frame, rows] = found[:, 0]

    list(parallel(task, product(range(0, max(map(len, wanted)), PIECE), range(len(hints)))))


def sieve(tables: tuple[Array, ...], frames: int, prior: Array, decoys: Codes, gallery: int) -> Sieve | None:
    """For a large `gallery`. The `decoys` show what is usual for this probe, so no reference has a say in the floor."""
    if frames * gallery <= SIEVED_PAIRS:
        return None
    share = np.clip(np.sqrt(SHARE_PAIRS / (frames * gallery)), LEAST_SHARE, MOST_SHARE)
    rough = tuple(parallel(lambda table: halved(table, prior), tables))
    hints = np.zeros((frames, len(decoys.shapes)), np.int64)
    _fill(hints, rough, decoys, decoys.starts(), 2, 0)
    return Sieve(rough, int(np.sort(hints, None)[int((1 - share) * hints.size)]))


def best_hints(
    tables: tuple[Array, ...], rough: Sieve | None, shape: tuple[int, int], count: int, codes: Codes
) -> Array:
    """Each impression's (n, count) best orientations, best first, each at its best size and shift.

    `shape` gives the frames as (orientations, sizes).
    """
    starts, best = codes.starts(), []
    for first in range(0, len(codes.shapes), 8 * PIECE):
        some = Codes(codes.grids, codes.shapes[first : first + 8 * PIECE])
        hints = np.zeros((shape[0] * shape[1], len(some.shapes)), np.int64)
        if rough:
            _fill(hints, rough.tables, some, starts[first:], 2, 0)
        _fill(hints, tables, some, starts[first:], 1, rough.floor if rough else 0)
        best.append(np.sort(hints.reshape(*shape, -1).max(1).T)[:, : -count - 1 : -1])
    return np.concatenate(best)
