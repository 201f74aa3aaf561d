"""From a file's pixels to the working resolution: the crop, the scale and any perspective."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.engine.geometry import PX_PER_CM
from outsole.engine.masks.polygons import as_xy, common
from outsole.index_builder.scale import PlaneScale, Scale

MIN_SIDE_CM, MAX_SIDE_CM = 1.5, 80.0
#: Perspective is corrected, and strokes are drawn, at this many times the working resolution.
FINE = 2


def crop_box(size: tuple[int, int], crop: Sequence[float] | None) -> tuple[float, float, float, float]:
    """Left, top, right and bottom of what lies both in the picture and between the crop's two corners."""
    corners = np.sort(np.reshape((0, 0, *size) if crop is None else crop, (2, 2)), 0).clip(0, size)
    if not (np.diff(corners, axis=0) >= 1).all():
        raise InputError(f"the crop leaves nothing of its {size[0]} x {size[1]} pixels. Give two corners within them.")
    left, top, right, bottom = corners.ravel().tolist()
    return left, top, right, bottom


def _corners(left: float, top: float, right: float, bottom: float) -> Array:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)


def _mapped(homography: Array, points: Array) -> Array:
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]


def _ground(scale: PlaneScale, corners: Array) -> Array:
    """The homography from pixels to centimetres on the ground that neither mirrors nor turns the picture."""
    pixels, places = np.hsplit(np.array(scale.points, np.float32), 2)
    homography = cv2.getPerspectiveTransform(pixels.copy(), places.copy())
    depths = np.r_[corners, pixels] @ homography[2, :2] + homography[2, 2]
    if depths.min() * depths.max() <= 0:
        raise InputError("by the scale's four points it reaches the horizon. Check them, or crop it to the print.")
    near = _mapped(homography, corners.mean(0) + np.array([[0, 0], [1, 0], [0, 1]]))
    left, _, right = np.linalg.svd((near[1:] - near[0]).T)
    return np.r_[(left @ right).T @ homography[:2], homography[2:]]


class Frame:
    """The part of a file of (width, height) `size` that is used. Raises InputError if that is past a limit."""

    def __init__(self, size: tuple[int, int], scale: Scale, crop: Sequence[float] | None = None) -> None:
        self._size, self._box = size, crop_box(size, crop)
        #: Enough of the file's resolution for this frame, as a share.
        self.detail = min(1.0, FINE * PX_PER_CM / scale.ppcm)
        left, top, right, bottom = self._box
        width_cm, height_cm = (right - left) / scale.ppcm, (bottom - top) / scale.ppcm
        self._outline: Array | None = None
        if isinstance(scale, PlaneScale):
            corners = _corners(*self._box).astype(float)
            outline = _mapped(_ground(scale, corners), corners)
            width_cm, height_cm = np.ptp(outline, axis=0).tolist()
            self._outline = (outline - outline.min(0)) * PX_PER_CM
        if min(width_cm, height_cm) < MIN_SIDE_CM or max(width_cm, height_cm) > MAX_SIDE_CM:
            raise InputError(
                f"at {scale} it measures {width_cm:.3g} x {height_cm:.3g} cm, but each side must be "
                f"{MIN_SIDE_CM:g} to {MAX_SIDE_CM:g} cm. Check the scale, or crop the picture to the print."
            )
        self._working = round(width_cm * PX_PER_CM), round(height_cm * PX_PER_CM)

    def resample(self, image: Image.Image) -> Array:
        """(H, W) uint8 at PX_PER_CM, from a grey `image` of the whole file at any resolution."""
        box = tuple((np.array(self._box) * np.tile(np.divide(image.size, self._size), 2)).clip(0, image.size * 2))
        if self._outline is None:
            return np.array(image.resize(self._working, Image.Resampling.LANCZOS, box, reducing_gap=3))
        width, height = (max(2, round((self._box[at + 2] - self._box[at]) * self.detail)) for at in (0, 1))
        piece = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS, box, reducing_gap=3))
        corners = _corners(0, 0, width, height)
        homography = cv2.getPerspectiveTransform(corners - 0.5, (self._outline * FINE - 0.5).astype(np.float32))
        size = self._working[0] * FINE, self._working[1] * FINE
        fine = cv2.warpPerspective(piece, homography, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(fine, self._working, interpolation=cv2.INTER_AREA)

    def to_file(self, polygon: Array) -> Array:
        """A convex (n, 2) polygon of the working picture, as far as that shows the file, in the file's pixels.

        In both, points are x and y from the picture's outer corner. No point is left if it shows none of the file.
        """
        shown = _corners(0, 0, *self._working) if self._outline is None else self._outline.astype(np.float32)
        if len(polygon := as_xy(common(polygon @ [1, 1j], shown @ [1, 1j]))) < 3:
            return np.empty((0, 2))
        points = _mapped(cv2.getPerspectiveTransform(shown, _corners(*self._box)), polygon)
        return points.clip(self._box[:2], self._box[2:])

    def area(self) -> Array | None:
        """Where the working picture shows the file, if not everywhere."""
        if self._outline is None:
            return None
        inside = np.zeros(self._working[::-1], np.uint8)
        return cv2.fillConvexPoly(inside, np.rint(self._outline - 0.5).astype(np.int32), (1,)) > 0
