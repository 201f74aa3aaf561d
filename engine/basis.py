"""The learned basis: a small convolutional network, run as products of 16-bit integers.

Its responses do not change when an image is inverted, and quarter turns and mirroring act on them
as `symmetry.move_responses`. Every convolution is valid, so no response knows where it lies.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from outsole.engine import winograd
from outsole.engine.arrays import Array
from outsole.engine.geometry import resample
from outsole.engine.kernels import inner, kernel
from outsole.engine.products import ROWS, multiply, pack, to_int16
from outsole.engine.simd import load, maximum, store, total

CELL_PX = 4
CHANNELS = 32
DILATIONS = (1, 2, 1, 2)
#: The squared length at which a response reaches 0.71; none exceeds 1.
SATURATION = 64.0
#: Keeps the confidence open at the start of training.
GATE_OFFSET = 1.0
#: The side of the square of pixels that one response depends on.
FIELD_PX = 72
#: Whole numbers for each unit of a normalised pixel, and of the first hidden layer. Each later one has half.
PIXEL_LEVELS, HIDDEN_LEVELS = 1024, 128
FIRST_SIDE = 10
#: The head gives the responses, then the gate, and is padded to whole groups of columns.
HEAD_WIDTH = CHANNELS + 16
LANES = 16


@inner
def _magnitude(values: Array, at: int) -> Any:
    vector = load(values, at, LANES)
    return maximum(vector, 0 - vector)


@kernel
def _first_layer(images: tuple[Array, ...], filters: Array, step: float, spans: Array, maps: Array) -> None:
    """Fill `maps` from the int16 image and its half-size copy, each with 2 * ROWS spare columns."""
    image, small = images
    width, half = maps.shape[1], maps.shape[2] // 2
    taps = np.arange(0, FIRST_SIDE**2, 2)
    fine_offsets = taps // FIRST_SIDE * image.shape[1] + taps % FIRST_SIDE
    coarse_offsets = taps // FIRST_SIDE * small.shape[1] + taps % FIRST_SIDE
    upper, lower, coarse = np.empty((3, 2 * width + ROWS, half), np.float32)
    reach = 2 * sum(DILATIONS)
    for y in range(len(spans) + reach):
        left, right = winograd.span(spans, y, y + 1, reach)
        start, count = (4 * y + 4) * image.shape[1] + 4 * left + 4, right - left
        multiply(image, start, 2, 2 * count, fine_offsets, filters[0], upper)
        multiply(image, start + 2 * image.shape[1], 2, 2 * count, fine_offsets, filters[0], lower)
        multiply(small, 2 * (y * small.shape[1] + left), 2, count, coarse_offsets, filters[1], coarse)
        for x in range(count):
            for k in range(0, half, LANES):
                at, to = 2 * x * half + k, 2 * (y * width + left + x) * half + k
                four = _magnitude(upper, at) + _magnitude(upper, at + half)
                four += _magnitude(lower, at) + _magnitude(lower, at + half)
                store(maps, to, four * (step / 4) - HIDDEN_LEVELS / 2)
                store(maps, to + half, _magnitude(coarse, x * half + k) * step - HIDDEN_LEVELS / 2)


@kernel
def _head(maps: Array, weights: Array, step: float, bias: Array, spans: Array, wanted: Array) -> Array:
    """Each wanted cell's response: the mean of four gated, saturated projections of `maps`."""
    width, channels = maps.shape[1:]
    levels, offsets = np.zeros((width + ROWS, channels), np.int16), np.arange(0, channels, 2)
    raw, lines = np.empty((width + ROWS, HEAD_WIDTH), np.float32), np.empty((2, width, CHANNELS), np.float32)
    out = np.zeros((*wanted.shape, CHANNELS), np.float32)
    for y in range(len(spans)):
        left, right = spans[y]
        for at in range(0, (right - left) * channels, LANES):
            store(levels, at, to_int16(load(maps, (y * width + left) * channels + at, LANES)))
        multiply(levels, 0, channels, right - left, offsets, weights, raw)
        for x in range(right - left):
            response = load(raw, x * HEAD_WIDTH, CHANNELS) * step + load(bias, 0, CHANNELS)
            doubt = np.exp(-np.float32(raw[x, CHANNELS] * step + bias[CHANNELS]))
            response = response * (0.25 / ((1 + doubt) * np.sqrt(total(response * response) + SATURATION)))
            store(lines, (y % 2 * width + left + x) * CHANNELS, response)
        for x in range(left, right - 1 if y else 0):
            if wanted[y - 1, x]:
                four = load(lines, x * CHANNELS, CHANNELS) + load(lines, (x + 1) * CHANNELS, CHANNELS)
                at = (width + x) * CHANNELS
                four += load(lines, at, CHANNELS) + load(lines, at + CHANNELS, CHANNELS)
                store(out, ((y - 1) * wanted.shape[1] + x) * CHANNELS, four)
    return out


def _spans(wanted: Array) -> Array:
    """The first and end column that each row of the last hidden layer needs."""
    needed = cv2.dilate(np.pad(wanted, (0, 1)), np.ones((2, 2), np.uint8)).astype(bool)
    return np.c_[needed.argmax(1), needed.shape[1] - needed[:, ::-1].argmax(1)] * needed.any(1, keepdims=True)


def _levels(image: Array) -> Array:
    spare = cv2.copyMakeBorder(image, 0, 0, 0, 2 * ROWS, cv2.BORDER_CONSTANT)
    return cv2.multiply(spare, PIXEL_LEVELS, dtype=cv2.CV_16S)


class Basis:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights
        first = np.stack([weights[name].reshape(FIRST_SIDE**2, -1) for name in ("fine", "coarse")])
        self._first = pack(first * (HIDDEN_LEVELS / PIXEL_LEVELS))
        levels = [HIDDEN_LEVELS >> k for k in range(len(DILATIONS) + 1)]
        self._blocks = [
            (dilation, *winograd.transform_filters(weights[f"block{k}"]), weights[f"block{k}_bias"] * levels[k])
            for k, dilation in enumerate(DILATIONS)
        ]
        gate = weights["gate"][0, 0].mean(1, keepdims=True).repeat(HEAD_WIDTH - CHANNELS, 1)
        bias = np.append(weights["head_bias"], weights["gate_bias"].mean() + np.float32(GATE_OFFSET))
        self._head = (*pack(np.c_[weights["head"][0, 0], gate] / levels[-1]), bias)

    def respond(self, canvas: Array, wanted: Array) -> Array:
        """(H, W) normalised pixels to (n, m, CHANNELS) float32, where H = FIELD_PX + (n - 1) * CELL_PX.

        Work is spent only on the cells of the (n, m) uint8 mask `wanted`; the others are 0.
        """
        spans, reach = _spans(wanted), 2 * sum(DILATIONS)
        sides = (side + 1 + reach + winograd.SPARE_CELLS for side in wanted.shape)
        maps = np.zeros((*sides, self.weights["head"].shape[2]), np.float32)
        small = cv2.resize(canvas, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        _first_layer((_levels(canvas), _levels(small)), *self._first, spans, maps)
        for dilation, *block in self._blocks:
            reach -= 2 * dilation
            winograd.add_convolution(maps, spans, reach, dilation, *block, 0.0)
        return _head(maps, *self._head, spans, wanted)

    def view(self, image: Array, area: Array, linear: Array, cells: tuple[int, ...], step: int = 1) -> Array:
        """Responses of a normalised image on a grid of `cells`, `step` cells apart, about its centre.

        `linear` turns and scales the grid. `area` is a uint8 mask of the image; outside it, responses are 0.
        """
        canvas = resample(image, linear, tuple(FIELD_PX + (n - 1) * step * CELL_PX for n in cells))
        inside = resample(area, linear * step * CELL_PX, cells, interpolation=cv2.INTER_NEAREST)
        wanted = np.zeros([(n - 1) * step + 1 for n in cells], np.uint8)
        wanted[::step, ::step] = inside
        return np.ascontiguousarray(self.respond(canvas, wanted)[::step, ::step])
