"""The shared dictionary of 16 px parts: a reference's codes, and a probe's tables for the scan."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.scan import TABLE_LIMIT

PART_PX = 16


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
def _pool(odds: Array, centres: Array, reach: float) -> Array:
    """The maximum of (H, W, K) odds within `reach` of each of (n, 2) centres, or 0 off the map."""
    out = np.zeros((len(centres), odds.shape[2]), np.float32)
    for n in range(len(centres)):
        y, x = centres[n]
        for i in range(max(0, int(np.ceil(y - reach))), min(odds.shape[0], int(np.ceil(y + reach)))):
            for j in range(max(0, int(np.ceil(x - reach))), min(odds.shape[1], int(np.ceil(x + reach)))):
                for k in range(odds.shape[2]):
                    out[n, k] = max(out[n, k], odds[i, j, k])
    return out


@dataclass(frozen=True)
class Dictionary:
    atoms: Array  #: (K, 4 C) float32 unit vectors, in orbits of eight
    prior: Array  #: (K,) float32: how often generated soles use each
    sharpness: float = 6.0  #: nats for each unit of product with an atom
    visible: float = 0.5  #: the prior that a part is not occluded
    table_step_nats: float = 0.2
    min_strength: float = 0.45  #: a weaker patch is blank
    max_parts: int = 2000
    reach: float = 1.25
    stride: int = 2
    centre: int = 0

    def encode(self, cells: Array) -> Array:
        """(n, m) int16 codes of (2 n, 2 m, C) cells, with -1 where the reference is blank."""
        patches = reference_patches(cells)
        strength = np.linalg.norm(patches, axis=2).ravel()
        codes = (patches.reshape(len(strength), -1) @ self.atoms.T).argmax(1).astype(np.int16)
        codes[strength < self.min_strength] = -1
        codes[np.argsort(-strength, kind="stable")[self.max_parts :]] = -1
        return codes.reshape(patches.shape[:2])

    def odds(self, responses: Array) -> Array:
        """Each atom's likelihood ratio against the usual mix of parts, every 8 px of (odd, odd, C) responses."""
        s = self.stride
        rows, columns = responses.shape[0] - 2, responses.shape[1] - 2
        patches = np.concatenate([responses[i : i + rows : s, j : j + columns : s] for i in (0, 2) for j in (0, 2)], 2)
        odds = (patches.reshape(-1, patches.shape[2]) * self.sharpness) @ self.atoms.T
        np.exp(odds, out=odds)
        odds *= 1 / (odds @ self.prior)[:, None]
        return odds.reshape(*patches.shape[:2], -1)

    def table(self, odds: Array, linear: Array) -> Array:
        """(K, rows, columns) int8 log-likelihood ratios, max-pooled on a centred grid of 16 px times `linear`."""
        extent = np.array(odds.shape[:2])
        pitch = linear * 4 / self.stride
        shape = np.ceil(np.abs(np.linalg.inv(pitch)) @ extent).astype(int)
        nodes = np.indices(shape).reshape(2, -1).T - (shape - 1) / 2
        llr = _pool(odds, nodes @ pitch.T + (extent - 1) / 2, self.reach * 2 / self.stride)
        llr += (1 - self.visible) / self.visible
        np.log(llr, out=llr)
        llr -= (llr @ self.prior)[:, None]
        if self.centre:
            llr -= self.centre * llr.mean(0)
        llr *= 1 / self.table_step_nats
        table = np.rint(llr, out=llr).clip(-TABLE_LIMIT, TABLE_LIMIT).astype(np.int8)
        return np.ascontiguousarray(table.T).reshape(-1, *shape)
