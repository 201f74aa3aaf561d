"""Local features: a small network describes each 16 px cell in its surroundings, and a word stands for that."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.masks.cues import LEVELS, moved
from outsole.engine.products import pack, product

FEATURE_PX = 16
WIDTH = 32
#: Of the residual blocks: before the grid is halved, while it is, and after.
DILATIONS = ((1, 1), (1, 2, 4, 1), (1,))
#: The network's outputs. The odds of print, bare ground and anything else; twice the direction of the sole's axis; the
#: way to the print's centre; and its length and width. Vectors are x and y, in units of REACH_PX.
CLASSES, AXIS, CENTRE, SIDES, OUTPUTS = slice(0, 3), slice(3, 5), slice(5, 7), slice(7, 9), 16
REACH_PX = 200
#: Whole numbers for each unit of a hidden layer.
HIDDEN_LEVELS = 512
#: The picture is described under these symmetries, and the mean is taken.
LOOKS = (0, 3, 5, 6)
#: The spread, along and across, of the ridge filters that find the way a print runs, and how many turns of them.
RIDGE_PX, RIDGES = (150, 40), 12


class Features(NamedTuple):
    """Each is (n, m). Points and directions are complex, x + iy."""

    printed: Array  #: the probability that the cell lies within a print
    foreign: Array  #: that it shows neither print nor ground
    toward: Array  #: the feature's own direction: along the sole's axis, toward the centre
    hand: Array  #: 1 if the centre lies clockwise of that, else -1
    descriptors: Array  #: (n, m, 8), unchanged by turning or mirroring


def tiled(cues: Array) -> Array:
    """(2 n, 2 m, C) to (n, m, 4 C)."""
    return np.concatenate([cues[i::2, j::2] for i in (0, 1) for j in (0, 1)], 2)


def moved_vectors(outputs: Array, by: int) -> tuple[Array, Array]:
    """The AXIS and the CENTRE of `outputs`, complex, as they are under a symmetry. They stay in their cells."""
    axis, centre = (outputs[..., own.start] + 1j * outputs[..., own.start + 1] for own in (AXIS, CENTRE))
    axis, centre = (axis.conj(), -centre.conj()) if by >= 4 else (axis, centre)
    return axis * (-1) ** by, centre * (-1j) ** (by % 4)


def _course(printed: Array) -> tuple[Array, Array]:
    """As AXIS and CENTRE, from the way that likely cells line up. The network favours the sides of the picture."""
    weight, steps = np.square(printed, dtype=np.float32), np.arange(-20, 21) * FEATURE_PX
    turns, sums, leans = np.exp(1j * np.pi * np.arange(RIDGES) / RIDGES), [], []
    for turn in turns:
        own = (steps + 1j * steps[:, None]) / turn
        ridge = np.exp(-0.5 * (np.square(own.real / RIDGE_PX[0]) + np.square(own.imag / RIDGE_PX[1])))
        total, along, across = (
            cv2.filter2D(weight, -1, ridge * factor, borderType=cv2.BORDER_CONSTANT)
            for factor in (1, own.real, own.imag)
        )
        sums.append(total + 1e-3)
        leans.append(turn * (along + 1j * across) / sums[-1])
    shares = (sums / np.max(sums, 0)) ** 8
    shares /= shares.sum(0)
    return np.einsum("k,knm->nm", turns**2, shares), 2 * (shares * leans).sum(0) / REACH_PX


class Describer:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        count = 2 + sum(map(len, DILATIONS))
        self._layers = [(*pack(weights[f"layer{k}"].astype(np.float32)), weights[f"bias{k}"]) for k in range(count)]

    def _apply(self, layer: int, values: Array, dilation: int = 0) -> Array:
        """A convolution of 3 x 3 cells that lie `dilation` apart, or else of one."""
        (rows, columns), (packed, step, bias) = values.shape[:2], self._layers[layer]
        levels = np.rint(values * HIDDEN_LEVELS).clip(-32767, 32767).astype(np.int16)
        if dilation:
            padded, taps = np.pad(levels, [(dilation,) * 2] * 2 + [(0, 0)]), (0, dilation, 2 * dilation)
            levels = np.concatenate([padded[y : y + rows, x : x + columns] for y in taps for x in taps], 2)
        sums = product(levels.reshape(rows * columns, -1), packed)
        return sums.reshape(rows, columns, -1) * np.float32(step / HIDDEN_LEVELS) + bias

    def outputs(self, cues: Array) -> Array:
        """(n, m, OUTPUTS) of (2 n, 2 m, CUES)."""
        layers = iter(range(len(self._layers)))

        def blocks(values: Array, dilations: tuple[int, ...]) -> Array:
            for dilation in dilations:
                values = values + self._apply(next(layers), np.maximum(values, 0), dilation)
            return values

        fine = blocks(self._apply(next(layers), tiled(cues) / np.float32(LEVELS)), DILATIONS[0])
        coarse = blocks(np.mean(np.split(tiled(fine), 4, 2), 0), DILATIONS[1])
        fine = blocks(fine + coarse.repeat(2, 0).repeat(2, 1), DILATIONS[2])
        return self._apply(next(layers), np.maximum(fine, 0))

    def describe(self, cues: Array) -> Features:
        looks = []
        for by in LOOKS:
            out = symmetry.move(self.outputs(moved(cues, by)), back := symmetry.inverse(by))
            looks.append((out[..., CLASSES], *moved_vectors(out, back), out[..., SIDES]))
        logits, axis, centre, sides = (np.mean(own, 0) for own in zip(*looks, strict=True))
        odds = np.exp(logits - logits.max(2, keepdims=True))
        printed, bare, foreign = np.moveaxis(odds / odds.sum(2, keepdims=True), 2, 0)
        lined_up, lean = _course(printed)
        axis, centre = (axis + 2 * lined_up) / 2, (centre + lean) / 2
        toward = np.exp(0.5j * np.angle(axis))
        within = centre / toward
        toward, within = (np.where(within.real < 0, -own, own) for own in (toward, within))
        place = np.dstack([within.real, 2 * abs(within.imag), 0.6 * sides, 0.5 * abs(axis)]) * printed[..., None]
        descriptors = np.dstack([1.5 * printed, 0.7 * bare, 0.7 * foreign, place]).astype(np.float32)
        return Features(printed, foreign, toward, np.where(within.imag < 0, -1, 1), descriptors)
