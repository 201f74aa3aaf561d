"""Whether a comb is a graduation in tenths, and how long its ticks are."""

from functools import cache
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.index_builder.combs import COLUMNS

HALF, TENTH, ROWS_PER_UNIT = COLUMNS // 2, COLUMNS // 10, COLUMNS // 2
#: A harmonic is there if it has this many standard errors, and this many grey levels.
SURE, LEAST_LEVELS = 4, 0.5
#: Past the fine ticks, a row correlates this well with the longer ones alone. It comes within this many rows.
ALONE, TIP_ROWS = 0.8, 3
#: Fine ticks have this share of the longer ones' contrast. Less may be the ripple that sharpening leaves beside those.
RINGING = 0.04
#: Where there are no ticks for halves, they count as this much longer than the fine ones.
USUAL_HALF = 1.4


class Ticks(NamedTuple):
    column: int  #: of a whole unit's tick
    row: int  #: through the fine ticks
    length: float  #: of the ticks for halves, in units
    counted: bool  #: whether whole units differ from halves, by longer ticks or by numerals


def _run(holds: Array) -> int:
    """How many hold before the first that does not."""
    return int(np.argmin(np.r_[holds, False]))


def _standard(rows: Array) -> Array:
    """With no mean, unit length, and only the harmonics that thin and thick ticks share."""
    harmonics = np.arange(HALF + 1)
    rows = np.fft.irfft(np.fft.rfft(rows) * (harmonics > 0) * np.exp(-((harmonics / 9) ** 2)))
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-6)


@cache
def _pulses(period: int) -> Array:
    """(2, period, COLUMNS): light and dark ticks with that period, from each column."""
    away = (np.arange(COLUMNS) - np.arange(period)[:, None] + period // 2) % period - period // 2
    return _standard(np.multiply.outer([1, -1], np.exp(-(away**2) / 2)))


def _gaps(ink: Array) -> tuple[Array, Array, Array]:
    """Each row's amplitude of four ticks between halves, that of any other number, and whether they are in place.

    Only the middles of the gaps count, which thick long ticks do not reach. Quarters, eighths and twelfths would have
    a tick in the very middle, where tenths have none.
    """
    gaps = ink.reshape(len(ink), 2, HALF)[..., TENTH + 1 : HALF - TENTH + 1]
    spectra = np.fft.rfft(np.roll(gaps, 1, 2)) * 2 / gaps.shape[2]
    own, others = spectra[..., 3], spectra[..., [2, 4, 5]]
    return abs(own).min(1), abs(others).max(2).mean(1), (own.real > 0).all(1)


def _graduation(tile: Array, waves: Array, sure: Array, period: int) -> Ticks | None:
    """With longer ticks of that period, which point down the tile."""
    fits = (_pulses(period) @ _standard(tile).T) * sure[:, COLUMNS // period]
    dark, column, best = np.unravel_index(fits.argmax(), fits.shape)
    alone, ink = fits[dark, column] > ALONE, np.roll(-tile if dark else tile, -column, 1)
    fine, others, in_place = _gaps(ink)
    floor = np.maximum(2 * waves[:, [9, 11]].max(1), LEAST_LEVELS)
    clear = in_place & (fine > np.maximum(1.5 * others, RINGING * np.ptp(ink[best]))) & (waves[:, 10] > floor)
    row = int((fine * clear).argmax())
    if not (alone[best] and clear[row]):
        return None
    band = fine > fine[row] / 2
    base, end = row - _run(band[:row][::-1]), row + _run(band[row:] & (clear | ~alone)[row:])
    tip = end + _run(~alone[end:])
    # With ticks for fifths or quarters, this is half a centimetre, half an inch or two centimetres.
    fifths = sure[:, 5] & (waves[:, 5] > 1.5 * waves[:, [3, 4, 6, 7]].max(1))
    quarters = sure[:, 4] & (waves[:, 4] > np.maximum(2 * waves[:, [2, 3, 5, 6]].max(1), waves[row, 10] / 2))
    otherwise = (fifths | quarters | (sure[:, 8] & (others > 1.5 * fine[row])))[max(0, base - TIP_ROWS) : tip].any()
    endless = (clear & band)[tip + 1 : tip + 1 + TIP_ROWS].any()  # as on graph paper
    if not 2 <= end - base < ROWS_PER_UNIT or tip >= min(end + TIP_ROWS, len(tile)) or otherwise or endless:
        return None
    if period == COLUMNS:
        alike = waves[row, 10] > 3 * waves[row, 2:10].max()  # With no halves to go by, the ten must be plain to see.
        return Ticks(int(column), row, USUAL_HALF * (end - base) / ROWS_PER_UNIT, True) if alike else None
    long = (ink - (np.roll(ink, TENTH, 1) + np.roll(ink, -TENTH, 1)) / 2)[tip:, ::HALF]
    ends = [tip + _run(own > own[:2].max() / 2) for own in long.T]
    beyond = slice(tip, tip + ROWS_PER_UNIT * 2 // 3)
    odd, even = (np.linalg.norm(waves[beyond, start:7:2], axis=1) for start in (1, 2))
    counted = (odd > 0.6 * np.maximum(even, even[0] / 2)) & sure[beyond, 1:7:2].any(1)
    return Ticks(int(column + HALF * np.argmax(ends)), row, (min(ends) - base) / ROWS_PER_UNIT, bool(counted.sum() > 1))


def tenths(cells: Array) -> Ticks | None:
    """From a comb's cells. Their mean shows ticks that are too fine to be seen in any one of them."""
    tile, spectra = cells.mean(0), np.fft.rfft(cells) * 2 / COLUMNS
    waves = abs(spectra.mean(0))
    sure = waves > np.maximum(SURE * spectra.std(0) / np.sqrt(len(cells) - 1), LEAST_LEVELS)
    for period in (HALF, COLUMNS):
        for way in (1, -1):
            if ticks := _graduation(tile[::way], waves[::way], sure[::way], period):
                return ticks._replace(row=range(len(tile))[::way][ticks.row])
    return None
