"""The learned basis: a small convolutional network, run as matrix products.

Its responses do not change when an image is inverted, and quarter turns and mirroring act on them
as `symmetry.move_responses`. Every convolution is valid, so no response knows where it lies.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outsole.engine.arrays import Array

PX_PER_CM = 20.0
CELL_PX = 4
CHANNELS = 32
DILATIONS = (1, 2, 1, 2)
#: The squared length at which a response reaches 0.71; none exceeds 1.
SATURATION = 64.0
#: The side of the square of pixels that one response depends on.
FIELD_PX = 72
#: Patches are unfolded a few rows at a time, so that they stay in the cache.
PATCH_VALUES = 1 << 17


def _convolve(maps: Array, filters: Array, stride: int = 1, dilation: int = 1) -> Array:
    """Correlate (H, W, inputs) maps with (side, side, inputs, outputs) filters."""
    span = (len(filters) - 1) * dilation + 1
    patches = sliding_window_view(maps, (span, span), (0, 1))[::stride, ::stride, :, ::dilation, ::dilation]
    patches, weights = patches.transpose(0, 1, 3, 4, 2), filters.reshape(-1, filters.shape[3])
    out = np.empty((*patches.shape[:2], filters.shape[3]), np.float32)
    rows = max(1, PATCH_VALUES // patches[0].size)
    for top in range(0, len(out), rows):
        band = slice(top, top + rows)
        np.matmul(patches[band].reshape(-1, len(weights)), weights, out=out[band].reshape(-1, out.shape[2]))
    return out


def _mean_of_four(maps: Array, stride: int) -> Array:
    rows = maps[:-1:stride] + maps[1::stride]
    return (rows[:, :-1:stride] + rows[:, 1::stride]) * 0.25


@dataclass(frozen=True)
class Basis:
    weights: Mapping[str, Array]

    def respond(self, canvas: Array) -> Array:
        """(H, W) normalised pixels to (n, m, CHANNELS) float32, where H = FIELD_PX + (n - 1) * CELL_PX."""
        weights, image = self.weights, canvas[..., None]
        fine = _mean_of_four(np.abs(_convolve(image[4:-4, 4:-4], weights["fine"], 2)), 2)
        coarse = np.abs(_convolve(_mean_of_four(image, 2), weights["coarse"], 2))
        maps = np.concatenate([fine, coarse], 2) - 0.5
        for k, dilation in enumerate(DILATIONS):
            change = _convolve(maps, weights[f"block{k}"], dilation=dilation)
            change += weights[f"block{k}_bias"]
            np.maximum(change, 0, out=change)
            change += maps[dilation:-dilation, dilation:-dilation]
            maps = change
        maps = _convolve(maps, weights["head"]) + weights["head_bias"]
        maps /= np.sqrt(np.einsum("ijk,ijk->ij", maps, maps) + SATURATION)[..., None]
        return _mean_of_four(maps, 1)

    def view(self, image: Array, linear: Array, cells: tuple[int, int]) -> Array:
        """Responses of a normalised image on a turned and scaled grid of `cells` about its centre."""
        rows, columns = (FIELD_PX + (n - 1) * CELL_PX for n in cells)
        return self.respond(resample(image, linear, (rows, columns)))


def resample(image: Array, linear: Array, shape: tuple[int, int], interpolation: int = cv2.INTER_CUBIC) -> Array:
    """Read `image` at `linear @ offset` for each (row, column) offset from the centre; 0 beyond it."""
    origin = (np.array(image.shape) - 1) / 2 - linear @ (np.array(shape) - 1) / 2
    affine = np.c_[linear[::-1, ::-1], origin[::-1]]
    return cv2.warpAffine(image, affine, shape[::-1], flags=interpolation | cv2.WARP_INVERSE_MAP)
