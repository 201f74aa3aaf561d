"""Features cast hypotheses of a mask, and a chi-squared SVM evaluates each by the words that it covers.

Points are complex, x + iy in pixels from the picture's centre. An aspect's mask lies with its toe to the right.
"""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.masks.features import FEATURE_PX, Features
from outsole.engine.products import pack, product

MASK_PX = 8
MASK_SHAPE = (48, 96)
#: A feature that surely lies in a print casts this many hypotheses. A picture has at least and at most so many.
CASTS, FEWEST, MOST = 1.5, 100, 3000
#: Words are counted at this many points inside a mask, and as many in a band of this width around it.
SAMPLES, BAND_PX = 128, 48
#: The spacing of the three terms that stand for the chi-squared kernel (Vedaldi and Zisserman's explicit map).
SPACING = 0.6
LEVELS = 8192
#: A nudge moves a mask about so far along and across, turns it so much, and goes so far down the like aspects.
NUDGE_PX, NUDGE_RAD, NUDGE_RANKS = (28, 14), 0.16, 4


class Hypotheses(NamedTuple):
    """Each is (n,)."""

    aspects: Array
    centres: Array
    toes: Array  #: directions
    hands: Array  #: -1 if the mask is mirrored across its axis, else 1

    def take(self, which: Array | tuple[Array, Array]) -> "Hypotheses":
        return Hypotheses(*(own[which] for own in self))

    def replaced(self, where: Array, others: "Hypotheses") -> "Hypotheses":
        return Hypotheses(*(np.where(where, new, old) for new, old in zip(others, self, strict=True)))

    def placed(self, points: Array) -> Array:
        """(n, m) points of each one's mask, in the picture."""
        return self.centres[:, None] + self.toes[:, None] * (points.real + 1j * self.hands[:, None] * points.imag)


def grid(shape: tuple[int, ...], step_px: float) -> Array:
    y, x = ((np.arange(side) - (side - 1) / 2) * step_px for side in shape)
    return x + 1j * y[:, None]


def raster(points: Array, shape: tuple[int, ...], step_px: float) -> Array:
    """Uint8: a convex polygon of complex points on a centred grid."""
    corners = np.c_[points.real, points.imag] * (4 / step_px) + 2 * np.array(shape[::-1]) - 0.5
    fine = cv2.fillConvexPoly(
        np.zeros((4 * shape[0], 4 * shape[1]), np.uint8), np.rint(corners).astype(np.int32), (255,)
    )
    return cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA)


def looked_up(cells: Array, points: Array, step_px: float) -> Array:
    """The value of the cell under each point, or 0 beyond the grid."""
    x, y = (
        own * (1 / step_px) + (side - 1) / 2
        for own, side in zip((points.real, points.imag), cells.shape[::-1], strict=True)
    )
    return cv2.remap(cells, x.astype(np.float32), y.astype(np.float32), cv2.INTER_NEAREST)


def nearest(vectors: Array, centres: Array) -> Array:
    """For each vector, the number of the nearest centre. Neither is longer than 4."""
    packed, step = pack(centres.T)
    products = product(np.rint(vectors * LEVELS).clip(-32767, 32767).astype(np.int16), packed)
    return (products * np.float32(step / LEVELS) - np.square(centres).sum(1) / 2).argmax(1)


def mapped(histograms: Array) -> Array:
    """(n, V) counts that sum to 2 * SAMPLES, as (n, 3 V) vectors whose squared distances are near chi-squared."""
    shares = np.arange(2 * SAMPLES + 1) / (2 * SAMPLES)
    phase, side = SPACING * np.log(shares.clip(1e-9)), np.sqrt(2 / np.cosh(np.pi * SPACING))
    table = np.sqrt(SPACING * shares)[:, None] * np.c_[np.ones_like(phase), side * np.cos(phase), side * np.sin(phase)]
    return np.rint(table * LEVELS).astype(np.int16).take(histograms, 0).reshape(len(histograms), -1)


class Caster:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        #: (V, 8) descriptors; (aspects, *MASK_SHAPE) uint8; and (aspects, 2 * SAMPLES) points, the inner ones first.
        self.vocabulary, self.masks, self.samples = weights["vocabulary"], weights["masks"], weights["samples"]
        #: Where each word was seen in training, (V, k) each, in the frame of the feature.
        self.sightings = Hypotheses(*(weights[f"seen_{name}"] for name in Hypotheses._fields))
        #: For each aspect, all of them from the most similar down; and (4, MOST) normal deviates.
        self._alike, self._nudges = weights["alike"], weights["nudges"].astype(np.float32)

    def words(self, features: Features) -> Array:
        """(n, m) uint8."""
        descriptors = features.descriptors
        words = nearest(descriptors.reshape(-1, descriptors.shape[2]), self.vocabulary)
        return words.reshape(descriptors.shape[:2]).astype(np.uint8)

    def cast(self, features: Features, words: Array) -> Hypotheses:
        """Each feature casts, as often as it is likely to lie in a print, a mask in which its word was seen."""
        chances = np.cumsum(np.square(features.printed.ravel(), dtype=float) + 1e-9)
        count = int(np.clip(CASTS * chances[-1], FEWEST, MOST))
        cells = np.searchsorted(chances, (np.arange(count) + 0.5) * chances[-1] / count)
        places, toward, hands, own = (
            values.ravel()[cells] for values in (grid(words.shape, FEATURE_PX), features.toward, features.hand, words)
        )
        seen = self.sightings.take((own, np.arange(count) % self.sightings.aspects.shape[1]))
        centres, toes = (toward * (z.real + 1j * hands * z.imag) for z in (seen.centres, seen.toes))
        return Hypotheses(
            seen.aspects,
            (places + centres).astype(np.complex64),
            toes.astype(np.complex64),
            (hands * seen.hands).astype(np.int8),
        )

    def nudged(self, old: Hypotheses, attempt: int) -> Hypotheses:
        """Each turned and shifted a little, and perhaps of a like aspect."""
        along, across, turn, other = np.roll(self._nudges, attempt, 1)[:, : len(old.aspects)]
        aspects = self._alike[old.aspects, (abs(other) * NUDGE_RANKS).astype(int).clip(None, len(self._alike) - 1)]
        centres = old.centres + old.toes * (NUDGE_PX[0] * along + 1j * NUDGE_PX[1] * across)
        return Hypotheses(aspects, centres, old.toes * np.exp(1j * NUDGE_RAD * turn), old.hands)

    def histograms(self, words: Array, hypotheses: Hypotheses) -> Array:
        """How often each word lies inside each mask, then around it. What is beyond the picture counts as a word."""
        bins, count = len(self.vocabulary) + 1, len(hypotheses.aspects)
        found = looked_up(words + np.uint8(1), hypotheses.placed(self.samples[hypotheses.aspects]), FEATURE_PX)
        keys = found.reshape(2 * count, SAMPLES) + bins * np.arange(2 * count)[:, None]
        return np.bincount(keys.ravel(), minlength=2 * count * bins).reshape(count, -1)

    def drawn(self, hypotheses: Hypotheses, shape: tuple[int, ...], step_px: float) -> Array:
        """(n, *shape) uint8: the masks on a centred grid."""
        along = hypotheses.toes.conj() * (step_px / MASK_PX)
        start = (grid(shape, step_px)[0, 0] - hypotheses.centres) * hypotheses.toes.conj() / MASK_PX
        rows = np.c_[along, 1j * along, start]
        affines = np.stack([rows.real, rows.imag * hypotheses.hands[:, None]], 1)
        affines[..., 2] += (np.array(MASK_SHAPE[::-1]) - 1) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        masks = zip(self.masks[hypotheses.aspects], affines, strict=True)
        return np.array([cv2.warpAffine(mask, affine, shape[::-1], flags=flags) for mask, affine in masks])


def similarities(vectors: Array, support: Array, spread: float) -> Array:
    """The kernel exp(-distance / spread) between each of the `mapped` vectors and each of those in `support`."""
    packed, step = pack(support.T.astype(np.float32))
    ours, theirs = (np.square(own, dtype=np.float32).sum(1) for own in (vectors, support))
    distances = ours[:, None] + theirs - product(vectors, packed) * np.float32(2 * step)
    return np.exp(distances * np.float32(-1 / LEVELS**2 / spread))


class Evaluator:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._support, self._spread = mapped(weights["support"]), float(weights["spread"])
        self._weights, self._bias = weights["svm"][:-1], weights["svm"][-1]

    def odds(self, histograms: Array) -> Array:
        """The log odds that each mask is that of a print."""
        return (similarities(mapped(histograms), self._support, self._spread) * self._weights).sum(1) + self._bias
