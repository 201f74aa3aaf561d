"""The learned basis: a small convolutional network, run as matrix products.

Its responses do not change when an image is inverted, and quarter turns and mirroring act on them
as `symmetry.move_responses`. Every convolution is valid, so no response knows where it lies.
"""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outsole.engine import winograd
from outsole.engine.arrays import Array
from outsole.engine.geometry import resample
from outsole.engine.params import Params

CELL_PX = 4
CHANNELS = 32
DILATIONS = (1, 2, 1, 2)
#: The squared length at which a response reaches 0.71; none exceeds 1.
SATURATION = 64.0
#: Keeps the confidence open at the start of training.
GATE_OFFSET = 1.0
#: The side of the square of pixels that one response depends on.
FIELD_PX = 72
#: Patches are unfolded a few rows at a time, so that they stay in the cache.
PATCH_VALUES = 1 << 17


def _convolve(maps: Array, filters: Array, stride: int) -> Array:
    """Correlate (H, W, inputs) maps with (side, side, inputs, outputs) filters."""
    patches = sliding_window_view(maps, filters.shape[:2], (0, 1))[::stride, ::stride]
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


class Basis:
    def __init__(self, weights: Mapping[str, Array], params: Params) -> None:
        self.weights, self.params = weights, params
        self._blocks = [winograd.transform_filters(weights[f"block{k}"]) for k in range(len(DILATIONS))]

    def respond(self, canvas: Array) -> Array:
        """(H, W) normalised pixels to (n, m, CHANNELS) float32, where H = FIELD_PX + (n - 1) * CELL_PX."""
        weights, image = self.weights, canvas[..., None]
        fine = _mean_of_four(np.abs(_convolve(image[4:-4, 4:-4], weights["fine"], 2)), 2)
        coarse = np.abs(_convolve(_mean_of_four(image, 2), weights["coarse"], 2))
        maps = np.concatenate([fine, coarse], 2) - 0.5
        for k, dilation in enumerate(DILATIONS):
            change = winograd.convolve(maps, self._blocks[k], dilation)
            change += weights[f"block{k}_bias"]
            np.maximum(change, 0, out=change)
            change += maps[dilation:-dilation, dilation:-dilation]
            maps = change
        gate = maps @ weights["gate"][0, 0].mean(1) + (weights["gate_bias"].mean() + GATE_OFFSET)
        confidence = 0.5 + 0.5 * np.tanh(gate / 2)
        maps = maps @ weights["head"][0, 0] + weights["head_bias"]
        maps *= (confidence / np.sqrt(np.einsum("ijk,ijk->ij", maps, maps) + SATURATION))[..., None]
        return _mean_of_four(maps, 1)

    def view(self, image: Array, area: Array, linear: Array, cells: tuple[int, ...], step: int = 1) -> Array:
        """Responses of a normalised image on a grid of `cells`, `step` cells apart, about its centre.

        `linear` turns and scales the grid. `area` is a uint8 mask of the image; outside it, responses are 0.
        """
        canvas = resample(image, linear, tuple(FIELD_PX + (n - 1) * step * CELL_PX for n in cells))
        inside = resample(area, linear * step * CELL_PX, cells, interpolation=cv2.INTER_NEAREST)
        weight = inside.astype(np.float32)[..., None]
        responses = self.respond(canvas)[::step, ::step] * weight
        sigma = self.params.texture_sigma_px / (step * CELL_PX)
        nearby, share = (
            cv2.GaussianBlur(maps, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT).reshape(maps.shape)
            for maps in (responses, weight)
        )
        responses -= nearby * (self.params.texture_share * weight / share.clip(1e-3))
        return responses
