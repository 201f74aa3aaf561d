"""Round 1, the pooled scan: every reference's part codes against a probe's table, at all shifts.

The table is laid out so that one code's values are one run of bytes. Each column of a reference is the sum of its
parts' runs, shifted by whole rows and added up in vector registers. The columns are then shifted sideways and added.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.kernels import inner, kernel
from outsole.engine.simd import cast, full, largest, load, maximum, minimum, store

#: A table's values lie within this limit, so that GROUP of them add up within one byte.
TABLE_LIMIT, GROUP = 15, 8
LANES = 64
#: An impression has at most this many parts, so that their sum fits 16 bits.
MAX_PARTS = 32767 // TABLE_LIMIT
#: A code of this value is no part.
BLANK = -1


@dataclass(frozen=True)
class Codes:
    """The scan codes of many impressions."""

    grids: Array  #: int16: every impression's grid of codes, one after another, in raster order
    shapes: Array  #: (n, 2) int16: the rows and columns of each grid

    @classmethod
    def pack(cls, grids: list[Array]) -> "Codes":
        shapes = np.array([grid.shape for grid in grids], np.int16).reshape(-1, 2)
        flat = [np.empty(0, np.int16), *(grid.ravel() for grid in grids)]
        return cls(np.concatenate(flat, dtype=np.int16), shapes)

    @classmethod
    def join(cls, pieces: list["Codes"]) -> "Codes":
        return cls(
            np.concatenate([piece.grids for piece in pieces]), np.concatenate([piece.shapes for piece in pieces])
        )

    def starts(self) -> Array:
        """(n + 1,) int64: where each grid begins."""
        return np.r_[0, np.cumsum(self.shapes.prod(1, dtype=np.int64))]

    def take(self, rows: Array) -> "Codes":
        """The codes of these impressions, in this order."""
        starts = self.starts()
        return Codes.pack([self.grids[starts[row] : starts[row + 1]].reshape(self.shapes[row]) for row in rows])


class Runs(NamedTuple):
    """A table, laid out for the scan."""

    values: Array  #: int8: for each code, and last for BLANK, LANES blank bytes and then its rows
    origins: Array  #: (codes + 1,) int64: where the first row of BLANK, and of each code, begins
    rows: int
    columns: int


@kernel
def _gather(table: Array, nodes: Array) -> Array:
    values = np.zeros((len(table) + 1) * (LANES + len(nodes)) + LANES, np.int8)
    for code in range(len(table)):
        first = code * (LANES + len(nodes)) + LANES
        for n in range(len(nodes)):
            values[np.uint64(first + n)] = table[code, nodes[n]]
    return values


def lay_out(table: Array, g: int) -> Runs:
    """From a probe's (codes, rows, columns) int8 table, the runs of that probe moved by symmetry `g`."""
    nodes = symmetry.move(np.arange(table[0].size, dtype=np.uint32).reshape(table.shape[1:]), g)
    origins = np.append(len(table), symmetry.channel_order(len(table), g)) * (LANES + nodes.size) + LANES
    flat = table.reshape(len(table), -1)
    flat.flags.writeable = False
    return Runs(_gather(flat, nodes.flatten()), origins, *nodes.shape)


@inner
def _shift_range(table_side: int, side: int, overhang: int) -> tuple[int, int]:
    """The lowest shift, and how many there are."""
    return min(0, table_side - side) - overhang, abs(table_side - side) + 2 * overhang + 1


@inner
def _take_peak(scores: Array, rows: int, line: int) -> tuple[int, int, int]:
    """The highest score, its row and its column. It and its neighbours then become the lowest value."""
    highest, at = load(scores, 0, 16), 0
    for start in range(16, rows * line, 16):
        highest = maximum(highest, load(scores, start, 16))
    peak = largest(highest)
    while largest(load(scores, at, 16)) != peak:
        at += 16
    while scores[at] != peak:
        at += 1
    for row in range(max(0, at // line - 1), min(rows, at // line + 2)):
        for column in range(max(0, at % line - 1), min(line, at % line + 2)):
            scores[row * line + column] = -32768
    return peak, at // line, at % line


@kernel
def scan(
    runs: Runs, grids: Array, starts: Array, shapes: Array, overhang: tuple[int, int], stride: int, peaks: int
) -> Array:
    """The best `peaks` of each grid that begins at `starts`, as (n, peaks, 3) int32: score, row shift, column shift.

    Of the grid of every `stride`-th row and column, the part at (row, column) adds `table[code, row + row shift,
    column + column shift]`, or 0 outside the table. The smaller of table and grid may stick out of the larger by
    `overhang` rows and columns. The first shift in raster order wins a tie, and no peak is next to a better one.
    """
    values, code_origins, rows, columns = runs
    best = np.empty((len(shapes), peaks, 3), np.int32)
    origins, sums, scores = np.empty(0, np.int64), np.empty(0, np.int16), np.empty(0, np.int16)
    lanes, inside = np.arange(16, dtype=np.int16), np.zeros(columns + 32, np.int16)
    inside[16:-16] = -1
    for n in range(len(shapes)):
        height, width = -(-shapes[n, 0] // stride), -(-shapes[n, 1] // stride)
        top, down = _shift_range(rows, height, overhang[0])
        left, across = _shift_range(columns, width, overhang[1])
        pitch, line = down * columns + LANES, (across + 15) // 16 * 16
        if len(origins) < width * height or len(sums) < width * pitch + 32 or len(scores) < down * line:
            scores = np.empty(2 * down * line, np.int16)
            origins, sums = np.empty(2 * width * height, np.int64), np.empty(2 * width * pitch + 32, np.int16)
        for row in range(height):
            at, shift = starts[n] + row * stride * shapes[n, 1], (row + top) * columns
            for column in range(width):
                code = np.uint64(grids[np.uint64(at + column * stride)] - BLANK)
                origins[np.uint64(column * height + row)] = code_origins[code] + shift

        for at in range(0, down * columns, LANES):
            first, end = max(0, (-at - LANES) // columns + 1 - top), min(height, rows - at // columns - top)
            whole = end - max(end - first, 0) % GROUP
            for column in range(width):
                narrow, base = full(np.int8(0), LANES), column * height
                for i in range(base + whole, base + end):
                    narrow += load(values, origins[np.uint64(i)] + at, LANES)
                wide = cast(narrow, np.int16)
                for group in range(base + first, base + whole, GROUP):
                    narrow = full(np.int8(0), LANES)
                    for i in range(GROUP):
                        narrow += load(values, origins[np.uint64(group + i)] + at, LANES)
                    wide += cast(narrow, np.int16)
                store(sums, 16 + column * pitch + at, wide)

        for row in range(down):
            for shift in range(left, left + across, 16):
                total = full(np.int16(0), 16)
                for column in range(max(0, -15 - shift), min(width, columns - shift)):
                    at = 16 + column + shift
                    total += load(sums, at + column * pitch + row * columns, 16) & load(inside, at, 16)
                # The ceiling is the highest value in the lanes that are shifts, and the lowest in the others.
                ceiling = ((load(lanes, 0, 16) + (shift - left - across)) >> 15) + 32768
                store(scores, row * line + shift - left, minimum(total, ceiling))
        for k in range(peaks):
            peak, row, column = _take_peak(scores, down, line)
            best[n, k, 0], best[n, k, 1], best[n, k, 2] = peak, top + row, left + column
    return best
