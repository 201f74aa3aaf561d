"""From a picture to the outline of each print in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from outsole.engine.area import TOLERANCE
from outsole.engine.arrays import Array
from outsole.engine.basis import Basis
from outsole.engine.masks.cues import cues
from outsole.engine.masks.features import FEATURE_PX, Describer, Features
from outsole.engine.masks.hypotheses import Caster, Evaluator, Hypotheses, grid
from outsole.engine.masks.merging import Merged, merge
from outsole.engine.masks.polygons import as_xy, cut, reaches

WHOLE = "whole sole"


@dataclass(frozen=True)
class Outlining:
    """The locator's tuning values."""

    #: How often each hypothesis is nudged, and moves if the SVM prefers that.
    nudges: int = 2
    #: The least confidence of the first outline, and of any other.
    first_confidence: float = 0.35
    other_confidence: float = 0.2
    most_prints: int = 12
    #: An outline holds all of the soft mask that reaches this level, and a margin.
    level: float = 0.4
    margin_px: float = 4
    #: A corner is cut off by this share of what the mask leaves empty there.
    bevel: float = 0.8
    #: Two masks are the toe and the heel of one step if a box of this width and length holds both.
    step_px: tuple[float, float] = (260, 660)
    #: A picture no larger is a crop, and is outlined whole, if a print takes this share and less than that is foreign.
    crop_share: float = 0.6
    crop_foreign: float = 0.02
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
    points: Array  #: complex, x + iy
    confidence: float
    aspect: str


class Locator:
    def __init__(self, basis: Basis, weights: Mapping[str, Array], params: Outlining | None = None) -> None:
        """`basis` must be the one that `weights` were trained on."""
        self.basis, self.params, self._names = basis, params or Outlining(), weights["names"]
        self.describer, self.caster, self.evaluator = Describer(weights), Caster(weights), Evaluator(weights)

    def locate(self, image: Array) -> list[Outline]:
        """The distinct prints in (H, W) uint8 at 20 px/cm, most confident first."""
        return self.survey(image).outlines

    def survey(self, image: Array) -> Survey:
        if np.ptp(image) <= TOLERANCE:
            return Survey([], np.ones(image.shape, bool))
        features = self.describer.describe(cues(self.basis, image))
        hypotheses, masks, confidences = self.hypothesise(features)
        outlines = self.outlines(merge(masks, confidences), hypotheses, features, image.shape)
        foreign = cv2.resize(features.foreign, None, fx=FEATURE_PX, fy=FEATURE_PX) > self.params.surely
        top, left = np.subtract(foreign.shape, image.shape) // 2
        return Survey(outlines, foreign[top : top + image.shape[0], left : left + image.shape[1]])

    def hypothesise(self, features: Features) -> tuple[Hypotheses, Array, Array]:
        """The hypotheses, their masks on the features' grid, and their confidences."""
        words = self.caster.words(features)
        hypotheses = self.caster.cast(features, words)
        odds = self.evaluator.odds(self.caster.histograms(words, hypotheses))
        for attempt in range(self.params.nudges):
            others = self.caster.nudged(hypotheses, attempt)
            theirs = self.evaluator.odds(self.caster.histograms(words, others))
            hypotheses, odds = hypotheses.replaced(theirs > odds, others), np.maximum(theirs, odds)
        return hypotheses, self.caster.drawn(hypotheses, words.shape, FEATURE_PX), 1 / (1 + np.exp(-odds))

    def outlines(
        self, merged: Iterable[Merged], hypotheses: Hypotheses, features: Features, shape: tuple[int, ...]
    ) -> list[Outline]:
        """Of the merged masks that are confident enough, in a picture of `shape`."""
        params, names = self.params, self._names[hypotheses.aspects]
        prints: list[_Print] = []
        for mask, confidence, shares in sorted(islice(merged, params.most_prints), key=lambda own: -own.confidence):
            if confidence < (params.other_confidence if prints else params.first_confidence):
                break
            fine = cv2.resize(mask, None, fx=4, fy=4)
            points = grid(fine.shape, FEATURE_PX / 4)[fine >= params.level * fine.max()] + complex(*shape[::-1]) / 2
            for k, other in enumerate(prints):
                limits = reaches(both := np.r_[other.points, points])[1]
                if self._holds_one(limits[[0, 2]] + limits[[4, 6]]):
                    prints[k] = _Print(both, other.confidence, WHOLE)
                    break
            else:
                aspect = max(np.unique(names), key=lambda name: shares[names == name].sum())
                prints.append(_Print(points, confidence, str(aspect)))
        frame = np.array([0, shape[1], complex(*shape[::-1]), 1j * shape[0]])
        outlines = [Outline(self._polygon(own.points, frame), own.confidence, own.aspect) for own in prints]
        outlines = [own for own in outlines if len(own.polygon) > 2]
        cropped = self._holds_one(shape) and np.mean(features.foreign > params.surely) < params.crop_foreign
        if cropped and outlines and cv2.contourArea(outlines[0].polygon) > params.crop_share * np.prod(shape):
            return [outlines[0]._replace(polygon=as_xy(frame))]
        return outlines

    def _holds_one(self, sides: Iterable[float]) -> bool:
        return all(side <= most for side, most in zip(sorted(sides), self.params.step_px, strict=True))

    def _polygon(self, points: Array, frame: Array) -> Array:
        """A box about `points` with its corners cut off, as far as it lies in the `frame`."""
        normals, limits = reaches(points)
        corners = (limits[::2] + np.roll(limits[::2], -1)) / np.sqrt(2)
        limits[1::2] = corners + self.params.bevel * (limits[1::2] - corners)
        polygon = as_xy(cut(frame, normals, limits + self.params.margin_px))
        return cv2.approxPolyDP(polygon, 2, True)[:, 0] if len(polygon) else polygon
