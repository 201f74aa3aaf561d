"""Round 1, the pooled scan: every reference's part codes against a probe's table, at all shifts.

The table is laid out so that one code's values at all shifts are one run of bytes. A reference's
scores are then the sum of a few hundred shifted runs, added up in vector registers.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from outsole.engine.arrays import Array
from outsole.engine.runs import GROUP, group_of, run_adder

#: A table's values lie within this limit, as `runs` needs.
TABLE_LIMIT = 15
LANES = 128
#: An impression has at most this many parts, so that their sum fits 16 bits.
MAX_PARTS = 32767 // TABLE_LIMIT
#: How far, in table nodes, the smaller of probe and reference may stick out of the larger.
OVERHANG_ROWS, OVERHANG_COLUMNS = 7, 4


@dataclass(frozen=True)
class Codes:
    """The scan codes of many impressions, as flat arrays."""

    parts: Array  #: (n_parts, 2) uint16: the code, and `256 * row + column`; in raster order
    starts: Array  #: (n + 1,) int64: where each impression's parts begin
    shapes: Array  #: (n, 2) int32: rows and columns of each impression's grid of parts

    @classmethod
    def pack(cls, grids: list[Array]) -> "Codes":
        """From (rows, columns) grids of codes, with -1 where there is no part."""
        places = [np.nonzero(grid >= 0) for grid in grids]
        parts = [np.c_[grid[at], 256 * at[0] + at[1]] for grid, at in zip(grids, places, strict=True)]
        shapes = np.array([grid.shape for grid in grids], np.int32)
        return cls(np.concatenate(parts).astype(np.uint16), np.cumsum([0, *map(len, parts)]), shapes)

    @classmethod
    def join(cls, pieces: list["Codes"]) -> "Codes":
        counts = np.concatenate([[0], *(np.diff(piece.starts) for piece in pieces)])
        parts, shapes = zip(*((piece.parts, piece.shapes) for piece in pieces), strict=True)
        return cls(np.concatenate(parts), counts.cumsum(), np.concatenate(shapes))

    def take(self, rows: Array) -> "Codes":
        """The codes of these impressions, in this order."""
        pieces = [self.parts[self.starts[row] : self.starts[row + 1]] for row in rows]
        return Codes(np.concatenate([self.parts[:0], *pieces]), np.cumsum([0, *map(len, pieces)]), self.shapes[rows])


_add_group = run_adder(LANES)


@njit(cache=True, nogil=True)
def _shift_range(table_side: int, side: int, overhang: int) -> tuple[int, int]:
    """The lowest shift, and how many there are."""
    return min(0, table_side - side) - overhang, abs(table_side - side) + 2 * overhang + 1


@njit(cache=True, nogil=True)
def _scan(table: Array, parts: Array, starts: Array, shapes: Array) -> Array:
    codes, rows, columns = table.shape
    tallest, widest = max(rows, shapes[:, 0].max()), max(columns, shapes[:, 1].max())
    pitch = max(widest, widest - min(columns, shapes[:, 1].min()) + OVERHANG_COLUMNS + 1) + OVERHANG_COLUMNS
    length = rows * pitch
    stride = length + LANES
    # Blank bytes come first and between the codes, for the runs that start or end outside the table.
    runs = np.zeros(codes * stride + LANES, np.int8)
    for code in range(codes):
        for row in range(rows):
            for column in range(columns):
                runs[np.uint64(LANES + code * stride + row * pitch + column)] = table[code, row, column]

    most = (starts[1:] - starts[:-1]).max() + GROUP
    offsets, origins = np.zeros(most, np.int64), np.zeros(most, np.int64)
    sums = np.empty((tallest + 2 * OVERHANG_ROWS + 1) * pitch + LANES, np.int16)
    best = np.empty((len(shapes), 3), np.int32)
    for n in range(len(shapes)):
        top, down = _shift_range(rows, shapes[n, 0], OVERHANG_ROWS)
        left, across = _shift_range(columns, shapes[n, 1], OVERHANG_COLUMNS)
        own = parts[starts[n] : starts[n + 1]]
        for i in range(len(own)):
            offsets[i] = ((own[i, 1] >> 8) + top) * pitch + (own[i, 1] & 255) + left
            origins[i] = LANES + own[i, 0] * stride + offsets[i]
        sums[: down * pitch + LANES] = 0
        first = end = len(own)
        for at in range(0, down * pitch, LANES):
            while first > 0 and offsets[first - 1] + at + LANES > 0:
                first -= 1
            while end > 0 and offsets[end - 1] + at >= length:
                end -= 1
            for i in range(first, end, GROUP):
                _add_group(sums, at, runs, group_of(origins, i, end, -at), at)
        peak, where = -(1 << 16), 0
        for row in range(down):
            for at in range(row * pitch, row * pitch + across):
                if sums[np.uint64(at)] > peak:
                    peak, where = sums[np.uint64(at)], at
        best[n] = peak, top + where // pitch, left + where % pitch
    return best


def scan(table: Array, codes: Codes) -> Array:
    """Each impression's best (score, row shift, column shift), as (n, 3) int32.

    table : (n_codes, rows, columns) int8 within TABLE_LIMIT. The part at (row, column) adds
    `table[code, row + row shift, column + column shift]`, or 0 outside the table. The first shift in
    raster order wins a tie.
    """
    return _scan(np.ascontiguousarray(table), codes.parts, codes.starts, codes.shapes)
