"""Learn a dictionary of parts from one image: EM with shared matching pursuit (5.3.2), and greedy EM (5.3.3).

The same code composes filters into parts and, in higher layers, parts into larger parts (5.5.2).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.kernels import kernel
from outsole.engine.thesis.bases import TURNS
from outsole.engine.thesis.pursuit import disc, pursue
from outsole.engine.thesis.tree import STEP_PX

#: A generic part is the average of many random patches; a greedy seed is one patch, or it would never win a place.
GENERIC_PATCHES, SEED_PATCHES, MAX_PATCHES = 20, 1, 30
#: Greedy EM ends when this many seeds have failed.
MAX_FAILURES = 12
#: A part must be the best at this many places to be kept.
MIN_PATCHES = 3


@kernel
def _detect(phases: Array, margin: int, orientations: int, children: Array) -> Array:
    """(TURNS, rows, columns + margin) sums of the children's maps.

    phases : (channels, s, s, rows + 2 margin, columns + margin), blank in the margins above, below and right.
    """
    _, split, _, height, pitch = phases.shape
    rows, maps = height - 2 * margin, phases.reshape(-1)
    out = np.zeros((TURNS, rows * pitch), np.int16)
    for turn in range(TURNS):
        cos, sin, sums = np.cos(2 * np.pi * turn / TURNS), np.sin(2 * np.pi * turn / TURNS), out[turn]
        for kind, own_turn, y, x in children:
            down, phase_y = divmod(round((cos * y - sin * x) * split / STEP_PX), split)
            across, phase_x = divmod(round((sin * y + cos * x) * split / STEP_PX), split)
            channel = kind * orientations + (turn + own_turn) % orientations
            source = maps[(((channel * split + phase_y) * split + phase_x) * height + margin + down) * pitch + across :]
            for k in range(len(sums)):
                sums[k] += source[k]
    return out.reshape(TURNS, rows, pitch)


@kernel
def _sum_patches(maps: Array, orientations: int, unit_px: int, patches: Array, radius: int) -> Array:
    """The sum of the (H, W, channels) maps around each (turn, row, column) patch, in the patch's own frame."""
    height, width, channels = maps.shape
    out = np.zeros((2 * radius + 1, 2 * radius + 1, channels), np.int32)
    for turn, y, x in patches:
        cos, sin = np.cos(2 * np.pi * turn / TURNS), np.sin(2 * np.pi * turn / TURNS)
        turned = np.arange(channels) // orientations * orientations + (np.arange(channels) + turn) % orientations
        for i in range(-radius, radius + 1):
            for j in range(-radius, radius + 1):
                row, column = round(y / unit_px + cos * i - sin * j), round(x / unit_px + sin * i + cos * j)
                if 0 <= row < height and 0 <= column < width and i * i + j * j <= radius * (radius + 1):
                    source, target = maps[row, column], out[i + radius, j + radius]
                    for channel in range(channels):
                        target[channel] += source[np.uint64(turned[channel])]
    return out


class Detection(NamedTuple):
    """One part's best score at each step of the image, and its score at each turn."""

    score: Array
    by_turn: Array


@dataclass(frozen=True)
class Layer:
    """The image as one layer's elements see it, and how they may be composed."""

    maps: Array  #: (kinds * orientations, H, W) int16: each element's score, after its own perturbation
    orientations: int
    unit_px: int  #: the spacing of the maps: 1 or STEP_PX
    excludes: Array  #: for `pursue`, in those units
    radius_px: int  #: of a new part
    children: int  #: of a new part
    spacing_px: float  #: the least distance between two new parts
    min_score: float  #: below this, a new part is not detected

    @property
    def _margin(self) -> int:
        """More steps than a child at the corner of a part lies from its centre."""
        return round(1.5 * self.radius_px / STEP_PX) + 2

    @cached_property
    def _phases(self) -> Array:
        split = STEP_PX // self.unit_px
        padded = np.pad(self.maps, [(0, 0), *((0, -side % split) for side in self.maps.shape[1:])])
        tiles = padded.reshape(len(padded), -1, split, padded.shape[2] // split, split)
        return np.pad(tiles.transpose(0, 2, 4, 1, 3), [(0, 0)] * 3 + [(self._margin,) * 2, (0, self._margin)])

    @cached_property
    def _interleaved(self) -> Array:
        return np.ascontiguousarray(self.maps.transpose(1, 2, 0))

    @cached_property
    def activity(self) -> Array:
        """How much there is to explain around each step."""
        side, step = self.radius_px // STEP_PX | 1, STEP_PX // self.unit_px
        return cv2.blur(self.maps[:, ::step, ::step].max(0).astype(np.float32), (side, side)).clip(0)

    def detect(self, part: Array) -> Detection:
        by_turn = _detect(self._phases, self._margin, self.orientations, part)
        return Detection(by_turn.max(0)[:, : -self._margin], by_turn[..., : -self._margin])

    def learn(self, patches: Array) -> Array:
        """Shared matching pursuit: the children that are strongest in all the patches together."""
        radius = self.radius_px // self.unit_px
        shared = _sum_patches(self._interleaved, self.orientations, self.unit_px, patches[:MAX_PATCHES], radius)
        if len(self.excludes) == 1:
            best, channel = shared.max(2), shared.argmax(2)
            _, y, x = pursue(best[None], self.excludes, -1, self.children).T
            chosen = channel[y, x]
        else:
            chosen, y, x = pursue(shared.transpose(2, 0, 1), self.excludes, shared.mean(), self.children).T
        return np.c_[np.c_[divmod(chosen, self.orientations)], (np.c_[y, x] - radius) * self.unit_px]

    def random_part(self, rng: Generator, weights: Array, patches: int) -> Array:
        """A part learned from patches at random turns, at steps drawn in proportion to `weights`."""
        shares = weights.ravel().astype(np.float64) + 1e-12
        places = np.unravel_index(rng.choice(weights.size, patches, p=shares / shares.sum()), weights.shape)
        return self.learn(np.c_[rng.integers(TURNS, size=patches), STEP_PX * np.transpose(places)])

    def encode(self, detections: list[Detection]) -> Array:
        """Rows of (part, turn, row px, column px), best first. Only the best part may occupy a place."""
        scores = np.stack([detection.score for detection in detections])
        best = scores.max(0)
        peaks = best >= cv2.dilate(best, np.ones((3, 3), np.uint8))
        strength = np.where(peaks, best, np.int16(-1))
        _, y, x = pursue(strength[None], disc(self.spacing_px / STEP_PX), self.min_score).T
        winners = scores[:, y, x].argmax(0)
        turns = np.stack([detection.by_turn[:, y, x].argmax(0) for detection in detections])
        return np.c_[winners, turns[winners, np.arange(len(winners))], STEP_PX * y, STEP_PX * x]


def _patches_of(placements: Array, part: int) -> Array:
    return placements[placements[:, 0] == part, 1:]


def learn_em(layer: Layer, rng: Generator, count: int, rounds: int) -> list[Array]:
    """`count` parts, all relearned in each round from the places that they win."""
    parts = [layer.random_part(rng, layer.activity, GENERIC_PATCHES) for _ in range(count)]
    for _ in range(rounds):
        placements = layer.encode([layer.detect(part) for part in parts])
        won = (_patches_of(placements, k) for k in range(count))
        parts = [layer.learn(patches) if len(patches) else part for part, patches in zip(parts, won, strict=True)]
    return parts


def learn_greedy(layer: Layer, rng: Generator, rounds: int, limit: int) -> list[Array]:
    """One part at a time, against the finished ones and a generic rival, until new parts fail to win places."""
    parts: list[Array] = []
    held: list[Detection] = []
    weights, failures = layer.activity, 0
    rival = layer.detect(layer.random_part(rng, weights, GENERIC_PATCHES))
    while len(parts) < limit and failures < MAX_FAILURES:
        part, others = layer.random_part(rng, weights, SEED_PATCHES), [rival, *held]
        for remaining in range(rounds, -1, -1):
            found = layer.detect(part)
            patches = _patches_of(layer.encode([*others, found]), len(others))
            if not (remaining and len(patches)):
                break
            part = layer.learn(patches)
        if len(patches) < MIN_PATCHES:
            failures += 1
            continue
        parts.append(part)
        # Only the best of the finished parts' scores matters from here on.
        held = [found._replace(score=np.max([earlier.score for earlier in (*held, found)], 0))]
        # The thesis samples inversely to the likelihood, which is all but one-hot; we temper it.
        side = 2 * round(layer.spacing_px / STEP_PX / 2) + 1
        explained = cv2.dilate(held[0].score, np.ones((side, side), np.uint8))
        weights = layer.activity**2 * np.exp(-6.0 * explained / explained.max())
    return parts or [part]
