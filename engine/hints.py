"""Round 1 over all of a probe's views: each impression's score, and hints at the poses where it fits best."""

from itertools import product

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.scan import Codes, lay_out, scan
from outsole.engine.threads import parallel

#: A hint packs the score, the frame and the shifts down and across, so the larger hint is the better.
FIELD_BITS = 12
FIELD_ZERO = 1 << (FIELD_BITS - 1)
#: How far, in nodes of 16 px, the smaller of probe and reference may stick out of the larger.
OVERHANG = (5, 3)
#: Impressions for each task, and for each batch of tasks whose results are kept together.
PIECE, SLAB = 1 << 13, 1 << 15


def halved(table: Array, prior: Array) -> Array:
    """A table at 32 px, for every fourth part: the best of each 2 x 2 nodes, about a mean of 0 again."""
    even = np.pad(table, [(0, len(table) % 2), (0, table.shape[1] % 2), (0, 0)])
    rows = np.maximum(even[0::2], even[1::2])
    best = np.maximum(rows[:, 0::2], rows[:, 1::2])
    return (best - np.rint(best @ prior)[..., None]).clip(-15, 15).astype(np.int8)


def _hints(tables: tuple[Array, ...], codes: Codes, starts: Array, wanted: Array, stride: int) -> Array:
    """(frames, n) hints where that boolean array is true, and the lowest value elsewhere."""
    hints = np.full(wanted.shape, np.iinfo(np.int64).min)
    overhang = (-(-OVERHANG[0] // stride), -(-OVERHANG[1] // stride))

    def task(place: tuple[int, int]) -> None:
        first, frame = place
        g, view = divmod(frame, len(tables))
        chosen = np.flatnonzero(wanted[frame])[first : first + PIECE]
        if len(chosen):
            found = scan(lay_out(tables[view], g), codes.grids, starts, codes.shapes, chosen, overhang, stride)
            score, down, across = found.astype(np.int64).T
            fields = (score << FIELD_BITS | frame) << FIELD_BITS | down + FIELD_ZERO
            hints[frame, chosen] = fields << FIELD_BITS | across + FIELD_ZERO

    list(parallel(task, product(range(0, wanted.shape[1], PIECE), range(len(wanted)))))
    return hints


def best_hints(
    tables: tuple[Array, ...], rough: tuple[Array, ...], shape: tuple[int, int], keep: int, count: int, codes: Codes
) -> Array:
    """Each impression's (n, count) best orientations, best first, each at its best size and shift.

    A frame is a table in one symmetry, and `shape` gives them as (orientations, sizes). If there are `rough` tables,
    only each impression's `keep` best frames by those get the full scan.
    """
    starts, slabs = codes.starts(), [np.empty((0, count), np.int64)]
    for first in range(0, len(codes.shapes), SLAB):
        slab = Codes(codes.grids, codes.shapes[first : first + SLAB])
        wanted = np.ones((shape[0] * shape[1], len(slab.shapes)), bool)
        if rough:
            guesses = _hints(rough, slab, starts[first:], wanted, 2)
            wanted = guesses >= np.partition(guesses.T, -keep)[:, -keep]
        hints = _hints(tables, slab, starts[first:], wanted, 1).reshape(*shape, -1).max(1)
        best = np.sort(hints.T)[:, : -count - 1 : -1]
        slabs.append(np.where(best == np.iinfo(np.int64).min, best[:, :1], best))
    return np.concatenate(slabs)
