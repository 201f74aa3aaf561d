"""Round 1 over all of a probe's views: each impression's score, and hints at the poses where it fits best."""

from itertools import product

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.scan import TABLE_LIMIT, Codes, lay_out, scan
from outsole.engine.threads import parallel

#: A hint packs the score, the frame and the shifts down and across, so the larger hint is the better.
FIELD_BITS = 12
FIELD_ZERO = 1 << (FIELD_BITS - 1)
#: How far, in nodes of 16 px, the smaller of probe and reference may stick out of the larger.
OVERHANG = (5, 3)
#: Impressions for each task: enough to pay for laying out its table.
PIECE = 1 << 13
NO_HINT = np.iinfo(np.int64).min


def halved(table: Array, prior: Array) -> Array:
    """A (rows, columns, codes) table for every fourth part: the best of each 2 x 2 nodes, about a mean of 0."""
    even = np.pad(table, [(0, len(table) % 2), (0, table.shape[1] % 2), (0, 0)])
    rows = np.maximum(even[0::2], even[1::2])
    best = np.maximum(rows[:, 0::2], rows[:, 1::2])
    return (
        (best - np.rint(np.einsum("ijk,k->ij", best, prior))[..., None]).clip(-TABLE_LIMIT, TABLE_LIMIT).astype(np.int8)
    )


def frame_hints(
    tables: tuple[Array, ...], frame: int, grids: Array, starts: Array, shapes: Array, stride: int, peaks: int
) -> Array:
    """The (n, peaks) best hints of some grids in one frame: a (codes, rows, columns) table in one symmetry."""
    g, view = divmod(frame, len(tables))
    overhang = (-(-OVERHANG[0] // stride), -(-OVERHANG[1] // stride))
    found = scan(lay_out(tables[view], g), grids, starts, shapes, overhang, stride, peaks)
    score, down, across = found.astype(np.int64).transpose(2, 0, 1)
    return ((score << FIELD_BITS | frame) << FIELD_BITS | down + FIELD_ZERO) << FIELD_BITS | across + FIELD_ZERO


def frame_of(hints: Array) -> Array:
    return hints >> 2 * FIELD_BITS & (1 << FIELD_BITS) - 1


def _hints(tables: tuple[Array, ...], codes: Codes, wanted: Array, stride: int) -> Array:
    """(frames, n) hints where that boolean array is true, and NO_HINT elsewhere."""
    hints, starts = np.full(wanted.shape, NO_HINT), codes.starts()

    def task(place: tuple[int, int]) -> None:
        first, frame = place
        if len(rows := np.flatnonzero(wanted[frame])[first : first + PIECE]):
            hints[frame, rows] = frame_hints(tables, frame, codes.grids, starts[rows], codes.shapes[rows], stride, 1)[
                :, 0
            ]

    list(parallel(task, product(range(0, wanted.shape[1], PIECE), range(len(wanted)))))
    return hints


def best_hints(
    tables: tuple[Array, ...], rough: tuple[Array, ...], shape: tuple[int, int], keep: int, count: int, codes: Codes
) -> Array:
    """Each impression's (n, count) best orientations, best first, each at its best size and shift.

    `shape` gives the frames as (orientations, sizes). If there are `rough` tables,
    only each impression's `keep` best frames by those get the full scan.
    """
    wanted = np.ones((shape[0] * shape[1], len(codes.shapes)), bool)
    if rough:
        guesses = _hints(rough, codes, wanted, 2)
        wanted = guesses >= np.partition(guesses.T, -keep)[:, -keep]
    best = np.sort(_hints(tables, codes, wanted, 1).reshape(*shape, -1).max(1).T)[:, : -count - 1 : -1]
    return np.where(best == NO_HINT, best[:, :1], best)
