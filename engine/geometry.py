"""Poses and resampling. Points are (row, column) offsets from the centre of their image."""

from dataclasses import dataclass

import cv2
import numpy as np

from outsole.engine.arrays import Array

#: The working resolution of every image.
PX_PER_CM = 20.0


def similarity(angle_deg: float, size: float = 1.0) -> Array:
    """The 2 x 2 matrix that turns anticlockwise, as seen on the screen, and scales."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return size * np.array([[cos, -sin], [sin, cos]])


def followed(pose: Array, points: Array, moves: Array, stiffness_px: float = 100) -> Array:
    """`pose`, turned, scaled and shifted to follow the `moves` of `points` in the probe, by least squares.

    Points that spread less than `stiffness_px` in all say little about turn and scale, and change them little.
    """
    middle = points.mean(0)
    spread, moved = (points - middle) @ [1, 1j], moves @ [1, 1j]
    change = 1 + np.vdot(spread, moved) / (np.vdot(spread, spread).real + stiffness_px**2)
    linear = similarity(np.angle(change, deg=True), abs(change))
    return np.c_[linear @ pose[:, :2], linear @ (pose[:, 2] - middle) + middle + moves.mean(0)]


def bend(shape: tuple[int, ...], places: Array, moves: Array, reach_px: float, stiffness: float) -> Array:
    """(H, W, 2): how each pixel follows the `moves` of the (row, column) `places` near it. Far from all, it stays."""
    down, across = (
        np.exp(-(((np.arange(side)[:, None] - places[:, axis]) / reach_px) ** 2) / 2) for axis, side in enumerate(shape)
    )
    return np.dstack([down * move @ across.T for move in moves.T]) / (down @ across.T + stiffness)[..., None]


def resample(
    image: Array,
    linear: Array,
    shape: tuple[int, ...],
    shift: Array | float = 0.0,
    interpolation: int = cv2.INTER_CUBIC,
) -> Array:
    """An image of `shape` that holds, at each point, `image` at `linear @ point + shift`, or 0 beyond it."""
    origin = (np.array(image.shape[:2]) - 1) / 2 + shift - linear @ (np.array(shape) - 1) / 2
    affine = np.c_[linear[::-1, ::-1], origin[::-1]]
    return cv2.warpAffine(image, affine, shape[::-1], flags=interpolation | cv2.WARP_INVERSE_MAP)


@dataclass(frozen=True)
class Pose:
    """How to lay a reference on the probe: mirror it left to right, scale it, turn it, then shift it."""

    mirrored: bool
    size: float  #: the print's size over the reference's
    angle_deg: float  #: anticlockwise
    down_cm: float  #: from the probe's centre to the reference's
    right_cm: float

    @classmethod
    def from_affine(cls, affine: Array) -> "Pose":
        (cos, _, down), (sin, _, right) = affine.tolist()
        mirrored = bool(np.linalg.det(affine[:, :2]) < 0)
        angle_deg = float(np.degrees(np.arctan2(sin, cos)))
        return cls(mirrored, float(np.hypot(cos, sin)), angle_deg, down / PX_PER_CM, right / PX_PER_CM)

    def affine(self) -> Array:
        """The (2, 3) map from the reference's points to the probe's, in working pixels."""
        linear = similarity(self.angle_deg, self.size) * [1, -1 if self.mirrored else 1]
        return np.c_[linear, PX_PER_CM * np.array([self.down_cm, self.right_cm])]
