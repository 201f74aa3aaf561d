"""The part of a probe's picture that shows anything. A turned crop has flat corners, whose edges would match."""

import cv2
import numpy as np

from outsole.engine.arrays import Array

#: A corner is padding if a square of this side spans at most one grey level. Padding may stray by TOLERANCE levels.
CORNER_PX, TOLERANCE = 4, 3
#: Resampling blends this far into the picture.
SEAM_PX = 2
#: A hull with less than this share of the picture is taken for a mark on a plain ground, and the picture stays whole.
LEAST_SHARE = 0.15


def pictured(image: Array) -> Array:
    """The boolean area of (H, W) uint8 that is left without its flat corners. It is convex, so it has no holes."""
    flat = np.zeros((image.shape[0] + 2, image.shape[1] + 2), np.uint8)
    for y in (0, image.shape[0] - 1):
        for x in (0, image.shape[1] - 1):
            corner = image[max(0, y + 1 - CORNER_PX) : y + CORNER_PX, max(0, x + 1 - CORNER_PX) : x + CORNER_PX]
            if np.ptp(corner) <= 1:
                flags = 4 | 1 << 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
                cv2.floodFill(image.copy(), flat, (x, y), (0,), (TOLERANCE,), (TOLERANCE,), flags)
    shown = cv2.morphologyEx(1 - flat[1:-1, 1:-1], cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    hull = np.zeros_like(image)
    if outlines := cv2.findContours(shown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), (1,))
    hull = cv2.erode(hull, np.ones((2 * SEAM_PX + 1,) * 2, np.uint8))
    return hull > 0 if hull.mean() > LEAST_SHARE else np.ones(image.shape, bool)
