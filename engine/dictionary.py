"""The shared dictionary of 16 px parts: a reference's codes, and a probe's tables for the scan."""

from dataclasses import dataclass

import cv2
import numpy as np

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.params import Params
from outsole.engine.scan import MAX_PARTS, TABLE_LIMIT

PART_PX = 16
#: A table is made this many rows at a time, to stay in the cache.
BAND_ROWS = 2


def reference_patches(cells: Array) -> Array:
    """(2 n, 2 m, C) cells, 8 px apart, to (n, m, 4 C) parts."""
    return np.concatenate([cells[i::2, j::2] for i in (0, 1) for j in (0, 1)], 2)


def orbits(atoms: Array) -> Array:
    """(n, 4 C) parts to (8 n, 4 C): each in all its symmetries, which act on codes as on channels."""
    squares = atoms.reshape(len(atoms), 2, 2, -1)
    return np.array([symmetry.move_responses(s, g).ravel() for s in squares for g in range(symmetry.SYMMETRIES)])


def move_table(table: Array, g: int) -> Array:
    """The (codes, rows, columns) table of a moved probe, from that of the original."""
    return symmetry.move(table[symmetry.channel_order(len(table), g)].transpose(1, 2, 0), g).transpose(2, 0, 1)


def pool(odds: Array) -> Array:
    """The maxima of each 2 x 2 of (2 n, 2 m, K) odds."""
    rows = np.maximum(odds[0::2], odds[1::2])
    return np.maximum(rows[:, 0::2], rows[:, 1::2])


@dataclass(frozen=True)
class Dictionary:
    atoms: Array  #: (K, 4 C) float32 unit vectors, in orbits of eight
    prior: Array  #: (K,) float32: how often generated soles use each
    params: Params

    def encode(self, cells: Array) -> Array:
        """(n, m) int16 codes of (2 n, 2 m, C) cells, with -1 where the reference is blank."""
        patches = reference_patches(cells)
        strength = np.linalg.norm(patches, axis=2).ravel()
        codes = (patches.reshape(len(strength), -1) @ self.atoms.T).argmax(1).astype(np.int16)
        codes[strength < self.params.min_strength] = -1
        codes[np.argsort(-strength, kind="stable")[MAX_PARTS:]] = -1
        return codes.reshape(patches.shape[:2])

    def table(self, responses: Array, weight: float) -> Array:
        """(K, n, m) int8 weighted log-likelihood ratios of each atom against the usual mix of parts.

        responses : (4 n + 1, 4 m + 1, C). The atoms are tried every 8 px, and the best of each 16 px is kept.
        At each node the usual mix averages 0, as does everything outside the probe.
        """
        params = self.params
        cells = responses[::2, ::2] * params.sharpness
        patches = np.concatenate([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]], 2)
        table = np.empty((len(patches) // 2, patches.shape[1] // 2, len(self.atoms)), np.int8)
        for top in range(0, len(table), BAND_ROWS):
            band = patches[2 * top : 2 * (top + BAND_ROWS)]
            odds = np.exp(band.reshape(-1, band.shape[2]) @ self.atoms.T)
            odds *= 1 / (odds @ self.prior)[:, None]
            llr = np.log(pool(odds.reshape(*band.shape[:2], -1)) + (1 - params.visible) / params.visible)
            llr -= (llr @ self.prior)[..., None]
            table[top : top + BAND_ROWS] = np.rint(llr * (weight / params.table_step_nats)).clip(
                -TABLE_LIMIT, TABLE_LIMIT
            )
        return cv2.transpose(table.reshape(-1, len(self.atoms))).reshape(-1, *table.shape[:2])
