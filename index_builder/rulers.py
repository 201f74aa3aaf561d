"""Read the rulers in a picture. Only graduations in tenths are read, so the usual inch rulers never are."""

import math
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.index_builder.combs import COLUMNS, REACH, Comb, Combs
from outsole.index_builder.scale import CM_PER_INCH
from outsole.index_builder.ticks import ROWS_PER_UNIT, tenths

#: So many seeds are followed, besides those that lie on a ruler that was read.
TRIES = 24
#: Tenths of an inch are ruled like millimetres. But ticks for halves of this length, in units, would be 8 mm long;
LONG_TICKS = 0.32
#: and with ticks of at least this length, more than so many units would outrun a two-foot rule.
SHORT_TICKS, MOST_INCHES = 0.2, 24
#: Two graduations are an inch and a centimetre if their ratio is within this share of that.
SAME = 0.03


class Ruler(NamedTuple):
    """Places are x + iy, in the picture's pixels."""

    start: complex
    end: complex
    units: int
    halves_px: tuple[float, float]  #: the unit's length in its one half and its other, which perspective sets apart
    metric: bool  #: whether the unit is surely a centimetre

    @property
    def unit_px(self) -> float:
        return abs(self.end - self.start) / self.units

    def covers(self, place: complex) -> bool:
        local = (place - self.start) / (self.end - self.start) * self.units
        return -1 < local.real < self.units + 1 and abs(local.imag) < 1


def _ruler(comb: Comb | None) -> Ruler | None:
    if not comb or not (ticks := tenths(comb.cells)):
        return None
    units = int(np.ptp(comb.numbers))
    at = comb.numbers[0] + np.array([0, units / 2, units]) + ticks.column / COLUMNS - 0.5
    start, middle, end = (comb.path(at) + 1j * comb.path.deriv()(at) * (ticks.row - REACH) / ROWS_PER_UNIT).tolist()
    metric = ticks.counted and ticks.length >= (SHORT_TICKS if units > MOST_INCHES else LONG_TICKS)
    return Ruler(start, end, units, (2 * abs(middle - start) / units, 2 * abs(end - middle) / units), metric)


def _inch_to_cm(inches: Ruler, centimetres: Ruler) -> bool:
    return math.isclose(inches.unit_px, CM_PER_INCH * centimetres.unit_px, rel_tol=SAME)


def find_rulers(grey: Array) -> list[Ruler]:
    """In (H, W) uint8, the longest first. One may come twice. Tenths of an inch beside millimetres prove those."""
    combs, rulers, tries = Combs(grey), list[Ruler](), 0
    for _, place, step in combs.seeds():
        if any(ruler.metric and ruler.covers(place) for ruler in rulers):
            continue
        if ruler := _ruler(combs.follow(place, 2 * step)) or _ruler(combs.follow(place, step)):
            rulers.append(ruler)
        if (tries := tries + 1) == TRIES:
            break
    return [
        ruler._replace(metric=ruler.metric or any(_inch_to_cm(other, ruler) for other in rulers))
        for ruler in sorted(rulers, key=lambda ruler: -ruler.units)
        if not any(_inch_to_cm(ruler, other) for other in rulers)
    ]
