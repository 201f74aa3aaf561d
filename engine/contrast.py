"""Remove lighting and contrast from an image, so that only local structure is left."""

import cv2
import numpy as np

from outsole.engine.arrays import Array

SHADING_SIGMA_PX = 10
CONTRAST_SIGMA_PX = 16


def _surround(image: Array, sigma_px: float) -> Array:
    """A near-Gaussian mean: three box filters, whose cost does not grow with the width."""
    side = 2 * round(sigma_px) + 1
    for _ in range(3):
        image = cv2.blur(image, (side, side))
    return image


def normalise(image: Array, area: Array | None = None) -> Array:
    """(H, W) grey in [0, 1] to float32 with a local mean of 0 and a local spread near 1.

    Inverting the image negates the result. Flat areas stay near 0, which is also what the basis sees
    beyond the image's edge. Pixels outside the boolean `area` become 0 and influence nothing.
    """
    weight = np.ones(image.shape, np.float32) if area is None else area.astype(np.float32)

    def local_mean(values: Array, sigma_px: float) -> Array:
        total = _surround(values * weight, sigma_px)
        return total if area is None else total / _surround(weight, sigma_px).clip(1e-6)

    image = image.astype(np.float32)
    detail = (image - local_mean(image, SHADING_SIGMA_PX)) * weight
    power = detail * detail
    floor = 0.15 * float(np.sqrt(power.sum() / weight.sum())) + 0.002
    return detail / (np.sqrt(local_mean(power, CONTRAST_SIGMA_PX).clip(0)) + floor)
