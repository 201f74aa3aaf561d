"""Find one whole sole on a plain sheet, at any scale and angle, among borders, rulers, labels and specks."""

from typing import NamedTuple

import cv2
import numpy as np

from outsole.engine.arrays import Array

#: Pictures are looked at with this longer side, to which the sizes below belong.
SIDE_PX = 600
#: Marks that are closer than twice these are one ruler, or one piece of a sole.
RULER_REACH_PX, PIECE_REACH_PX = 3, 11
#: A border lies within this share of the longer side, and is marked along this share of its own.
BORDER_DEPTH, BORDER_COVER = 0.11, 0.8
#: A sole's length over its width; and the most that it fills of its box, which its round ends keep it from filling.
SOLE_ASPECTS, SOLE_FILL = (2.0, 4.2), 0.92
#: With more than this share of the marks elsewhere, the picture shows something besides one sole.
STRAY_SHARE = 0.25


class Sole(NamedTuple):
    hull: Array  #: (n, 2) float32, as (x, y) in the picture's pixels
    axis: Array  #: a unit (x, y) along it, towards either end
    paper: Array  #: the grey levels just around it

    @property
    def length_px(self) -> float:
        return float(np.ptp(self.hull @ self.axis))


def _marks(grey: Array) -> Array:
    """(n, 2) int32: the (x, y) of every pixel at an edge."""
    edges = cv2.morphologyEx(cv2.GaussianBlur(grey, (0, 0), 0.7), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.argwhere(np.clip(0.3 * np.percentile(edges, 99), 10, 45) < edges.T).astype(np.int32, order="C")


def _box(points: Array) -> tuple[float, float, float]:
    """The length and width of the least box around the points, and the share of it that their hull fills."""
    width, length = sorted(side + 1 for side in cv2.minAreaRect(points)[1])
    return length, width, cv2.contourArea(cv2.convexHull(points)) / (length * width)


def _squared(points: Array) -> Array:
    """Turned so that straight lines along their box run along the axes. The box alone may be a degree off."""
    angles = np.radians(cv2.minAreaRect(points)[2] + np.linspace(-1.5, 1.5, 13))
    turned = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) @ points.T for a in angles]
    turned = [(own - own.min(1, keepdims=True)).astype(int) for own in turned]
    return max(turned, key=lambda own: sum((np.diff(np.bincount(axis)) ** 2).sum() for axis in own)).T


def _without_border(points: Array) -> Array:
    """Peel off bands that run the whole of a side and end abruptly: ruler borders, a sheet's edge, a lid's shadow."""
    for _ in range(3):
        if len(points) < 3:
            break
        local = _squared(points)
        extent, keep = local.max(0), np.ones(len(points), bool)
        for axis in (0, 1):
            reach = int(min(BORDER_DEPTH * extent.max(), extent[axis] / 3))
            for depth in (local[:, axis], extent[axis] - local[:, axis]):
                marked = np.zeros((extent[axis] + 5, extent[1 - axis] // 6 + 1), bool)
                marked[depth, local[:, 1 - axis] // 6] = True
                cover = marked.mean(1)
                ends = np.flatnonzero((cover[:reach] > BORDER_COVER) & (cover[4 : reach + 4] < cover[:reach] - 0.45))
                keep &= depth > (ends[-1] + 4 if len(ends) else -1)
        if keep.all():
            break
        points = points[keep]
    return points


def _disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _pieces(points: Array, reach_px: int) -> list[Array]:
    """Largest first."""
    canvas = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    canvas[points[:, 1], points[:, 0]] = 1
    labels = cv2.connectedComponents(cv2.dilate(canvas, _disc(reach_px)))[1][points[:, 1], points[:, 0]]
    return sorted((points[labels == label] for label in np.unique(labels)), key=len, reverse=True)


def _is_ruler(piece: Array) -> bool:
    length, width, fill = _box(piece)
    return length > max(SIDE_PX / 6, 4.5 * width) and (fill > 0.88 or width < 8)


def _joined(pieces: list[Array]) -> Array:
    """The largest piece, with those in line with it that it needs to be a sole: a heel beyond a bare arch."""
    sole = pieces[0]
    for piece in pieces[1:]:
        (length, width, _), share, both = _box(sole), len(piece) / len(sole), np.r_[sole, piece]
        if share > 0.15 or (share > 0.02 and length < 2.3 * width):
            new_length, new_width, _ = _box(both)
            if new_width < 1.25 * max(width, _box(piece)[1]) and new_length < SOLE_ASPECTS[1] * new_width:
                sole = both
    return sole


def find_sole(grey: Array) -> Sole | None:
    """In (H, W) uint8. None unless it shows just one, whole, with next to nothing around it."""
    shrink = SIDE_PX / max(grey.shape)
    width_px, height_px = (max(1, round(side * shrink)) for side in grey.shape[::-1])
    small = cv2.resize(grey, (width_px, height_px), interpolation=cv2.INTER_AREA)
    kept = [piece for piece in _pieces(_without_border(_marks(small)), RULER_REACH_PX) if not _is_ruler(piece)]
    if not kept:
        return None
    points = np.concatenate(kept)
    hull = cv2.convexHull(_joined(_pieces(points, PIECE_REACH_PX))).reshape(-1, 2)
    inside = cv2.fillConvexPoly(np.zeros_like(small), hull, (1,))
    length, width, fill = _box(hull)
    whole = SOLE_ASPECTS[0] < length / width < SOLE_ASPECTS[1] and fill < SOLE_FILL and length > SIDE_PX / 5
    around = small[cv2.dilate(inside, _disc(12)) > cv2.dilate(inside, _disc(3))]
    if not whole or not around.size or inside[points[:, 1], points[:, 0]].mean() < 1 - STRAY_SHARE:
        return None
    moments = cv2.moments(inside)
    angle = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    return Sole(((hull + 0.5) / shrink).astype(np.float32), np.array([np.cos(angle), np.sin(angle)]), around)
