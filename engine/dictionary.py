"""The shared dictionary of 16 px parts: a reference's codes, and a probe's tables for the scan."""

from typing import Any

import cv2
import numpy as np

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.kernels import inner, kernel
from outsole.engine.params import Params
from outsole.engine.products import ROWS, multiply, pack, product
from outsole.engine.scan import BLANK, MAX_PARTS, TABLE_LIMIT
from outsole.engine.simd import cast, full, load, maximum, minimum, store, total, view

PART_PX = 16
#: Whole numbers for each unit of a response.
LEVELS = 8192
LANES = 16


def _levels(responses: Array) -> Array:
    return np.rint(responses * LEVELS).astype(np.int16)


def reference_patches(cells: Array) -> Array:
    """(2 n, 2 m, C) cells, 8 px apart, to (n, m, 4 C) parts."""
    return np.concatenate([cells[i::2, j::2] for i in (0, 1) for j in (0, 1)], 2)


def orbits(atoms: Array) -> Array:
    """(n, 4 C) parts to (8 n, 4 C): each in all its symmetries, which act on codes as on channels."""
    squares = atoms.reshape(len(atoms), 2, 2, -1)
    return np.array([symmetry.move_responses(s, g).ravel() for s in squares for g in range(symmetry.SYMMETRIES)])


@inner
def _exp(x: Any) -> Any:
    """Within 0.3%, by a parabola between the powers of two."""
    bits = cast(x * (2**23 / np.log(2)), np.int32) + (127 << 23)
    fraction = cast(bits & (2**23 - 1), np.float32)
    return view(bits - cast(fraction * (0.3398 - fraction * (0.3398 / 2**23)), np.int32), np.float32)


@inner
def _log(x: Any) -> Any:
    """Within 0.006, by a parabola between the powers of two."""
    bits = view(x, np.int32) - (127 << 23)
    fraction = cast(bits & (2**23 - 1), np.float32)
    return (cast(bits, np.float32) + fraction * (0.3466 - fraction * (0.3466 / 2**23))) * (np.log(2) / 2**23)


@kernel
def _table(cells: Array, seen: Array, atoms: Array, gain: float, prior: Array, hidden: float, weight: float) -> Array:
    """cells : (2 n + 1, 2 m + 1 + ROWS, C) int16. `gain` turns their products with the packed atoms into nats.

    seen : (2 n + 1, 2 m + 1) uint8, whether there is a response within one cell.
    """
    width, channels, codes = cells.shape[1], cells.shape[2], len(prior)
    table = np.zeros((len(cells) // 2, (width - ROWS) // 2, codes), np.int8)
    taps = np.arange(0, 4 * channels, 2)
    offsets = taps // (2 * channels) * width * channels + taps % (2 * channels)
    odds, best = np.empty((2, width, codes), np.float32), np.empty(codes, np.float32)
    for y in range(len(table)):
        left, right = table.shape[1], 0
        for x in range(table.shape[1]):
            if seen[2 * y + 1, 2 * x + 1]:
                left, right = min(left, x), x + 1
        for i in range(2):
            start = ((2 * y + i) * width + 2 * left) * channels
            multiply(cells, start, channels, 2 * (right - left), offsets, atoms, odds[i])
        for x in range(right - left):
            best[:] = 0
            for corner in range(4):
                at, usual = (corner // 2 * width + 2 * x + corner % 2) * codes, full(np.float32(0), LANES)
                for k in range(0, codes, LANES):
                    own = _exp(load(odds, at + k, LANES) * gain)
                    store(odds, at + k, own)
                    usual += own * load(prior, k, LANES)
                share = 1 / total(usual)
                for k in range(0, codes, LANES):
                    store(best, k, maximum(load(best, k, LANES), load(odds, at + k, LANES) * share))
            usual = full(np.float32(0), LANES)
            for k in range(0, codes, LANES):
                llr = _log(load(best, k, LANES) + hidden) * weight
                store(best, k, llr)
                usual += llr * load(prior, k, LANES)
            mean, at = total(usual), (y * table.shape[1] + left + x) * codes
            for k in range(0, codes, LANES):
                llr = minimum(maximum(load(best, k, LANES) - mean, -TABLE_LIMIT), TABLE_LIMIT)
                store(table, at + k, cast(llr, np.int8))
    return table


class Dictionary:
    def __init__(self, atoms: Array, prior: Array, params: Params) -> None:
        """(K, 4 C) float32 unit vectors in orbits of eight, and how often generated soles use each."""
        self.atoms, self.prior, self.params = atoms, np.array(prior), params
        self._packed, self._step = pack(atoms.T)

    def encode(self, cells: Array) -> Array:
        """(n, m) int16 codes of (2 n, 2 m, C) cells, with BLANK where the reference is blank."""
        patches = reference_patches(cells)
        strength = np.linalg.norm(patches, axis=2).ravel()
        codes = product(_levels(patches).reshape(len(strength), -1), self._packed).argmax(1).astype(np.int16)
        codes[strength < self.params.min_strength] = BLANK
        codes[np.argsort(-strength, kind="stable")[MAX_PARTS:]] = BLANK
        return codes.reshape(patches.shape[:2])

    def table(self, responses: Array, weight: float) -> Array:
        """(n, m, K) int8 weighted log-likelihood ratios of each atom against the usual mix of parts.

        responses : (2 n + 1, 2 m + 1, C). The atoms are tried every 8 px, and the best of each 16 px is kept.
        At each node the usual mix averages 0, as does everything outside the probe.
        """
        params = self.params
        cells = np.pad(_levels(responses), [(0, 0), (0, ROWS), (0, 0)])
        gain, hidden = params.sharpness * self._step / LEVELS, (1 - params.visible) / params.visible
        seen = cv2.dilate(np.asarray(responses.any(2), np.uint8), np.ones((3, 3), np.uint8))
        return _table(cells, seen, self._packed, gain, self.prior, hidden, weight / params.table_step_nats)
