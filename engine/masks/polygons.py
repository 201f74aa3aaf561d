"""Convex polygons. Their corners are complex, x + iy, and run clockwise as seen on the screen."""

import numpy as np

from outsole.engine.arrays import Array

#: A box's sides and its corners, in turn.
DIRECTIONS = np.exp(0.25j * np.pi * np.arange(8))


def as_xy(points: Array) -> Array:
    return np.c_[points.real, points.imag].astype(np.float32)


def cut(polygon: Array, normals: Array, limits: Array) -> Array:
    """What is left of `polygon` where each point's product with each of the `normals` is within its limit."""
    for normal, limit in zip(normals, limits, strict=True):
        beyond, kept = (polygon * normal.conjugate()).real - limit, []
        for a, b, first, second in zip(polygon, np.roll(polygon, -1), beyond, np.roll(beyond, -1), strict=True):
            if first <= 0:
                kept.append(a)
            if first * second < 0:
                kept.append(a + (b - a) * first / (first - second))
        polygon = np.array(kept, complex)
    return polygon


def common(polygon: Array, other: Array) -> Array:
    normals = -1j * (np.roll(other, -1) - other)
    return cut(polygon, normals, (other * normals.conj()).real)


def reaches(points: Array) -> tuple[Array, Array]:
    """DIRECTIONS, turned to the long axis of `points`, and how far those reach in each."""
    normals = DIRECTIONS * np.exp(0.5j * np.angle(np.square(points - points.mean()).sum()))
    return normals, (points * normals.conj()[:, None]).real.max(1)
