"""The shared dictionary of 16 px parts: a reference's codes, and a probe's tables for the scan."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.params import Params
from outsole.engine.scan import MAX_PARTS, TABLE_LIMIT

PART_PX = 16
#: The probe is compared with the dictionary at this spacing.
ODDS_PX = 8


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


@njit(cache=True, nogil=True, fastmath=True)
def pool(odds: Array, ys: Array, xs: Array, reach: float) -> Array:
    """(len(ys), len(xs), K) maxima of (H, W, K) odds in [centre - reach, centre + reach); 0 off the map."""
    out = np.zeros((len(ys), len(xs), odds.shape[2]), np.float32)
    for n, y in enumerate(ys):
        for i in range(max(0, int(np.ceil(y - reach))), min(odds.shape[0], int(np.ceil(y + reach)))):
            for m, x in enumerate(xs):
                for j in range(max(0, int(np.ceil(x - reach))), min(odds.shape[1], int(np.ceil(x + reach)))):
                    best, here = out[n, m], odds[i, j]
                    for k in range(len(here)):
                        best[k] = max(best[k], here[k])
    return out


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

    def odds(self, responses: Array) -> Array:
        """Each atom's likelihood ratio against the usual mix of parts, over (odd, odd, C) responses."""
        cells = responses[::2, ::2] * self.params.sharpness
        patches = np.concatenate([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]], 2)
        odds = patches.reshape(-1, patches.shape[2]) @ self.atoms.T
        np.exp(odds, out=odds)
        odds *= 1 / (odds @ self.prior)[:, None]
        return odds.reshape(*patches.shape[:2], -1)

    def table(self, odds: Array, size: float, weight: float) -> Array:
        """(K, rows, columns) int8 weighted log-likelihood ratios, max-pooled on a centred grid of `size` x 16 px.

        At each node the usual mix of parts averages 0, as does everything outside the probe.
        """
        params, pitch = self.params, size * PART_PX / ODDS_PX
        counts = [(side, int(np.ceil(side / pitch))) for side in odds.shape[:2]]
        ys, xs = ((np.arange(n) - (n - 1) / 2) * pitch + (side - 1) / 2 for side, n in counts)
        llr = pool(odds, ys, xs, params.pool_reach_px / ODDS_PX).reshape(-1, len(self.atoms))
        llr += (1 - params.visible) / params.visible
        np.log(llr, out=llr)
        llr -= (llr @ self.prior)[:, None]
        llr *= weight / params.table_step_nats
        table = np.rint(llr, out=llr).clip(-TABLE_LIMIT, TABLE_LIMIT, out=llr).astype(np.int8)
        return cv2.transpose(table).reshape(-1, len(ys), len(xs))
