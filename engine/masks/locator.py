"""From a picture to the outline of each print in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.basis import Basis
from outsole.engine.masks.cues import cues
from outsole.engine.masks.features import FEATURE_PX, Describer, Features
from outsole.engine.masks.hypotheses import Caster, Evaluator, Hypotheses, grid
from outsole.engine.masks.merging import Merged, merge

WHOLE = "whole sole"


@dataclass(frozen=True)
class Outlining:
    """The locator's tuning values."""

    #: The least confidence of the first outline, and of any other.
    first_confidence: float = 0.2
    other_confidence: float = 0.45
    most_prints: int = 12
    #: An outline holds all of the soft mask that reaches this level, and a margin.
    level: float = 0.4
    margin_px: float = 4
    #: A corner is cut off by this share of what the mask leaves empty there.
    bevel: float = 0.5
    #: Two masks are the toe and the heel of one step if a box of this length and width holds both.
    step_px: tuple[float, float] = (640, 250)
    #: A pixel is surely no print if it is foreign with this probability.
    surely: float = 0.9


class Outline(NamedTuple):
    polygon: Array  #: (n, 2) x and y of at most 12 corners, convex and clockwise. The picture spans (0, 0) to (W, H).
    confidence: float  #: from 0 to 1
    aspect: str  #: whole sole, forefoot or heel


class Survey(NamedTuple):
    outlines: list[Outline]  #: most confident first
    foreign: Array  #: (H, W) boolean: what is surely neither print nor ground, such as rulers, card and labels


class _Print(NamedTuple):
    points: Array  #: complex, from the picture's centre
    confidence: float
    aspect: str


def _xy(points: Array) -> Array:
    return np.c_[points.real, points.imag].astype(np.float32)


class Locator:
    def __init__(self, basis: Basis, weights: Mapping[str, Array], params: Outlining | None = None) -> None:
        """`basis` must be the one that `weights` were trained on."""
        self.basis, self.params, self._names = basis, params or Outlining(), weights["names"]
        self.describer, self.caster, self.evaluator = Describer(weights), Caster(weights), Evaluator(weights)

    def locate(self, image: Array) -> list[Outline]:
        """The distinct prints in (H, W) uint8 at 20 px/cm, most confident first."""
        return self.survey(image).outlines

    def survey(self, image: Array) -> Survey:
        features = self.describer.describe(cues(self.basis, image))
        hypotheses, masks, confidences = self.hypothesise(features)
        outlines = self.outlines(
            list(islice(merge(masks, confidences), self.params.most_prints)), hypotheses, image.shape
        )
        foreign = cv2.resize(features.foreign, None, fx=FEATURE_PX, fy=FEATURE_PX) > self.params.surely
        top, left = np.subtract(foreign.shape, image.shape) // 2
        return Survey(outlines, foreign[top : top + image.shape[0], left : left + image.shape[1]])

    def hypothesise(self, features: Features) -> tuple[Hypotheses, Array, Array]:
        """The hypotheses, their masks on the features' grid, and their confidences."""
        words = self.caster.words(features)
        hypotheses = self.caster.cast(features, words)
        odds = self.evaluator.odds(self.caster.histograms(words, hypotheses)).clip(-30, 30)
        return hypotheses, self.caster.drawn(hypotheses, words.shape, FEATURE_PX), 1 / (1 + np.exp(-odds))

    def outlines(self, merged: list[Merged], hypotheses: Hypotheses, shape: tuple[int, ...]) -> list[Outline]:
        params, names = self.params, self._names[hypotheses.aspects]
        prints: list[_Print] = []
        for mask, confidence, shares in sorted(merged, key=lambda own: -own.confidence):
            if confidence < params.first_confidence:
                break
            fine = cv2.resize(mask, None, fx=4, fy=4)
            points = grid(fine.shape, FEATURE_PX / 4)[fine >= params.level * fine.max()]
            for k, other in enumerate(prints):
                both = np.r_[other.points, points]
                if (np.sort(cv2.minAreaRect(_xy(both))[1])[::-1] <= params.step_px).all():
                    prints[k] = _Print(both, other.confidence, WHOLE)
                    break
            else:
                if not prints or confidence >= params.other_confidence:
                    aspect = max(np.unique(names), key=lambda name: shares[names == name].sum())
                    prints.append(_Print(points, confidence, str(aspect)))
        return [Outline(self._polygon(own.points, shape), own.confidence, own.aspect) for own in prints]

    def _polygon(self, points: Array, shape: tuple[int, ...]) -> Array:
        """The smallest box about `points`, with its corners cut off, as far as it lies in the picture."""
        points = points + complex(*shape[::-1]) / 2
        (x, y), sides, degrees = cv2.minAreaRect(_xy(points))
        along, corners = np.exp(1j * np.radians(degrees)), []
        own, half = (points - complex(x, y)) / along, np.add(sides, 2 * self.params.margin_px) / 2
        for right, down in ((1, 1), (-1, 1), (-1, -1), (1, -1)):
            empty = np.min((sum(half) - (right * own.real + down * own.imag).max(), *half))
            corner, cut = complex(right * half[0], down * half[1]), self.params.bevel * empty
            corners += [corner - 1j * down * cut, corner - right * cut][:: right * down]
        frame = _xy(np.array([0, shape[1], complex(*shape[::-1]), 1j * shape[0]]))
        polygon = cv2.intersectConvexConvex(_xy(np.array(corners) * along + complex(x, y)), frame)[1]
        return cv2.approxPolyDP(polygon, 2, True)[:, 0].clip(0, shape[::-1])
