"""Find rows of evenly spaced marks, at any scale and angle, and follow each to its ends."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from outsole.engine.arrays import Array

#: Marks are sought with this longer side and its halves, so 180 of them may span the picture. Edges with the second.
SIDE_PX, EDGES_SIDE_PX = 1200, 600
#: So many directions are tried, and give at most so many seeds at each size.
DIRECTIONS, SEEDS = 6, 24
#: At each size, stretches of this length are tried for these periods.
STRETCH_PX, PERIODS_PX = 96, np.geomspace(6.5, 15, 28)
#: Fainter marks, as a standard deviation in grey levels, count for less.
FAINT = 2
#: A unit is resampled to this many columns, and its sides to this many rows each, at half that density.
COLUMNS, REACH = 40, 24
#: A unit continues a comb if it correlates this well with the first ones. So many in a row may fail.
ALIKE, GAP = 0.6, 3
LEAST_UNITS = 5


class Seed(NamedTuple):
    """Places and steps are x + iy, in the picture's pixels."""

    score: float
    place: complex
    step: complex  #: from one mark to the next


class Comb(NamedTuple):
    cells: Array  #: (units, 2 * REACH + 1, COLUMNS) float32: each unit that was found, in register
    numbers: Array  #: which units those are, rising
    path: Polynomial  #: from a unit's number to the place of its middle


def _resized(grey: Array, longest_px: float) -> Array:
    shrink = min(1, longest_px / max(grey.shape))
    return cv2.resize(grey, [max(1, round(side * shrink)) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)


def _directions(grey: Array) -> Iterator[complex]:
    """Those of the longest straight edges. A ruler has some, if only the band that its ticks make from afar."""
    votes = np.zeros(360)
    for side in (EDGES_SIDE_PX, EDGES_SIDE_PX / 3):
        if (lines := cv2.createLineSegmentDetector().detect(small := _resized(grey, side))[0]) is not None:
            spans = lines.reshape(-1, 4) @ np.array([1, 1j, -1, -1j]) / max(small.shape)
            np.add.at(votes, np.rint(2 * np.angle(spans, deg=True)).astype(int) % 360, abs(spans) ** 3)
    votes += (np.roll(votes, 1) + np.roll(votes, -1)) / 2
    for _ in range(DIRECTIONS):
        if votes[best := votes.argmax()]:
            votes[np.arange(best - 4, best + 5) % 360] = 0
            yield np.exp(1j * np.radians(best / 2))


def _sampled(grey: Array, origin: complex, along: complex, across: complex, size: tuple[int, int]) -> Array:
    matrix = np.array([along, across, origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, np.array([matrix.real, matrix.imag]), size, None, flags, cv2.BORDER_REPLICATE)


def _corners(grey: Array) -> Array:
    return np.array([0, 1, 0, 1]) * grey.shape[1] + 1j * np.array([0, 0, 1, 1]) * grey.shape[0]


@cache
def _waves() -> Array:
    """(4 * periods, STRETCH_PX): the cosines, then the sines, of each period's first and second harmonic."""
    angles = 2 * np.pi * np.arange(STRETCH_PX) / np.r_[PERIODS_PX, PERIODS_PX / 2][:, None]
    return np.r_[np.cos(angles), np.sin(angles)].astype(np.float32)


def _seeds(grey: Array, along: complex) -> Iterator[Seed]:
    """Thin marks have a second harmonic, which ribs lack; and they are short, which a grid's lines are not."""
    corners = _corners(grey) / along
    origin = complex(corners.real.min(), corners.imag.min()) * along
    columns, height = int(np.ptp(corners.real) / STRETCH_PX) + 1, int(np.ptp(corners.imag) / 2) + 1
    rows = _sampled(grey, origin + 0.5j * along, along, 2j * along, (columns * STRETCH_PX, height))
    stretches = cv2.subtract(rows, cv2.blur(rows, (13, 1)), dtype=cv2.CV_32F).reshape(-1, STRETCH_PX)
    power = np.square(_waves() @ stretches.T).reshape(2, 2, -1, height, columns)
    both = np.minimum(*(power[0] + power[1]))
    energy = np.einsum("ij,ij->i", stretches, stretches).reshape(height, columns) + STRETCH_PX * FAINT**2
    score = np.sqrt(both.max(0) / (energy * STRETCH_PX))
    beside = np.pad(score, ((7, 7), (0, 0)), "edge")
    score -= np.maximum(beside[:-14], beside[14:]) / 2
    peaks = np.argwhere((score > 0.15) & (score == cv2.dilate(score, np.ones((3, 1), np.uint8))))
    for row, column in peaks[np.argsort(-score[*peaks.T])[:SEEDS]]:
        place = origin + complex((column + 0.5) * STRETCH_PX, 2 * row + 0.5) * along
        yield Seed(score[row, column], place, PERIODS_PX[both[:, row, column].argmax()] * along)


def _vertex(three: Array) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    return (three[2] - three[0]) / max(2 * (2 * three[1] - three[0] - three[2]), 1e-6)


def _track(strip: Array, start: complex) -> dict[int, complex]:
    """The top left corner of each unit that is like the one at `start`.

    Nine rows of it are sought within a tenth of a unit of where those before it lead.
    """
    strip = cv2.GaussianBlur(strip - cv2.blur(strip, (COLUMNS // 2 + 1, 1)), (5, 3), 0)
    left, top = int(start.real), int(start.imag)
    pattern, found = strip[top : top + 9, left : left + COLUMNS].copy(), {0: start}
    for way in (1, -1):
        number = last = 0
        while abs((number := number + way) - last) <= GAP + 1:
            first, final = min(found), max(found)
            step = (found[final] - found[first] + COLUMNS) / (final - first + 1)
            guess = found[last] + (number - last) * step - (4 + 2j)
            left, top = round(guess.real), round(guess.imag)
            window = strip[max(top, 0) : top + 13, max(left, 0) : left + COLUMNS + 8]
            if window.shape != (13, COLUMNS + 8):
                break
            alike = cv2.matchTemplate(window, pattern, cv2.TM_CCOEFF_NORMED)
            _, best, _, (x, y) = cv2.minMaxLoc(alike)
            if best > ALIKE and 0 < x < 8 and 0 < y < 4:
                fit = complex(x + _vertex(alike[y, x - 1 : x + 2]), y + _vertex(alike[y - 1 : y + 2, x]))
                found[last := number] = complex(left, top) + fit
                middle = fit.real + (COLUMNS - 1) / 2, fit.imag + 4
                pattern += (cv2.getRectSubPix(window, (COLUMNS, 9), middle) - pattern) / 3
    return found


class Combs:
    """Of a picture, (H, W) uint8."""

    def __init__(self, grey: Array) -> None:
        self._halves = [grey]
        while min(self._halves[-1].shape) > 1 and max(self._halves[-1].shape) > 1.5 * STRETCH_PX:
            height, width = (side // 2 for side in self._halves[-1].shape)
            even = self._halves[-1][: 2 * height, : 2 * width]
            self._halves.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))

    def seeds(self) -> list[Seed]:
        """The likeliest first."""
        grey, seeds = self._halves[0], []
        small = _resized(self._halves[self._level(max(grey.shape) / SIDE_PX)], SIDE_PX)
        directions = list(_directions(small))
        while max(small.shape) > STRETCH_PX and min(small.shape) > PERIODS_PX[0]:
            zoom = max(grey.shape) / max(small.shape)
            for score, place, step in (seed for along in directions for seed in _seeds(small, along)):
                seeds.append(Seed(score, (place + 0.5 + 0.5j) * zoom - 0.5 - 0.5j, step * zoom))
            small = _resized(small, max(small.shape) / 2)
        return sorted(seeds, key=lambda seed: -seed.score)

    def _level(self, spacing_px: float) -> int:
        """The smallest of the halves that has a pixel for each sample."""
        return int(np.clip(np.log2(spacing_px), 0, len(self._halves) - 1))

    def follow(self, place: complex, unit: complex) -> Comb | None:
        """The comb through that place that repeats after about `unit`. It may bend, and narrow with distance."""
        zoom = 2 ** (level := self._level(abs(unit) / COLUMNS))
        grey, shift = self._halves[level], (zoom - 1) * (0.5 + 0.5j)
        along, middle = unit / COLUMNS / zoom, (place - shift) / zoom
        reach = ((_corners(grey) - middle) / along).real
        before = max(COLUMNS, int(-reach.min()))
        origin = middle - (before + 4j * REACH) * along
        strip = _sampled(grey, origin, along, 2j * along, (before + max(COLUMNS, int(reach.max())), 4 * REACH + 1))
        found = _track(strip.astype(np.float32), complex(before - COLUMNS // 2, 2 * REACH - 4))
        if len(found) < LEAST_UNITS:
            return None
        numbers = np.array(sorted(found))
        middles = np.array([found[number] for number in numbers]) + COLUMNS / 2 + 4j
        places = (origin + (middles.real + 2j * middles.imag) * along) * zoom + shift
        path = Polynomial.fit(numbers, places, min(3, 1 + len(numbers) // 7))
        at = (numbers[:, None] + np.arange(COLUMNS) / COLUMNS - 0.5).ravel()
        across = 2j * np.arange(-REACH, REACH + 1)[:, None] / COLUMNS
        points = ((path(at) + across * path.deriv()(at) - shift) / zoom).astype(np.complex64)
        cells = cv2.remap(grey, points.real.copy(), points.imag.copy(), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        return Comb(cells.reshape(-1, len(numbers), COLUMNS).swapaxes(0, 1).astype(np.float32), numbers, path)
