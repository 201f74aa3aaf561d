"""Random fields and the small image operations that the generators share."""

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array

Shape = tuple[int, ...]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(rng: Generator, shape: Shape, grain_px: float) -> Array:
    """Float32 noise of about unit variance, with blobs about `grain_px` wide."""
    if grain_px <= 1:
        return rng.standard_normal(shape, np.float32)
    coarse = rng.standard_normal([int(side / grain_px) + 3 for side in shape], np.float32)
    return 1.15 * cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def rough_noise(rng: Generator, shape: Shape, grain_px: float) -> Array:
    """Like `noise`, with ragged outlines."""
    return 0.85 * noise(rng, shape, grain_px) + sum(
        weight * noise(rng, shape, grain_px / finer) for weight, finer in ((0.45, 3), (0.25, 9))
    )


def streaks(rng: Generator, shape: Shape) -> Array:
    """Noise drawn out along one gently curving direction: wood grain, wipes, brush marks."""
    sheet = rng.standard_normal((128, 128), np.float32)
    along, across = turned(*grid(shape), rng.uniform(0, np.pi))
    across = across + rng.uniform(0, 8) * noise(rng, shape, 130)
    along, across = along / log_uniform(rng, 8, 120), across / log_uniform(rng, 1, 7)
    return 1.4 * cv2.remap(sheet, along, across, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def grid(shape: Shape) -> tuple[Array, Array]:
    """Float32 x and y of every pixel, measured from the centre."""
    y, x = np.indices(shape, np.float32)
    return x - (shape[1] - 1) / 2, y - (shape[0] - 1) / 2


def turned(x: Array, y: Array, angle_rad: float) -> tuple[Array, Array]:
    cos, sin = float(np.cos(angle_rad)), float(np.sin(angle_rad))
    return x * cos + y * sin, y * cos - x * sin


def blur(image: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


def depth(mask: Array) -> Array:
    """Signed distance in pixels to the edge of `mask`, positive inside."""
    inside = (mask > 0).astype(np.uint8)
    inward, outward = (cv2.distanceTransform(side, cv2.DIST_L2, 5) for side in (inside, 1 - inside))
    return np.clip(inward - outward + 0.5 - inside, -1000, 1000)


def cover(distance_px: Array) -> Array:
    """The share of each pixel that lies inside a shape, from its signed distance."""
    return np.clip(distance_px + 0.5, 0, 1)
