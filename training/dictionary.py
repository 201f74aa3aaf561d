"""What is fitted to the responses of generated soles: the shared dictionary, and their second moments."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outsole.engine.arrays import Array
from outsole.engine.dictionary import orbits, reference_patches
from outsole.engine.params import Params
from outsole.engine.reference import PART_CELLS
from outsole.engine.symmetry import SYMMETRIES


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fit_dictionary(soles: list[Array], codes: int = 1024, rounds: int = 12) -> dict[str, Array]:
    """The `atoms` and their `prior`, by spherical k-means that is closed under the symmetries."""
    patches = np.concatenate([(found := reference_patches(cells)).reshape(-1, found.shape[2]) for cells in soles])
    patches = _unit(patches[np.linalg.norm(patches, axis=1) >= Params().min_strength])
    seeds = patches[np.random.default_rng(0).choice(len(patches), codes // SYMMETRIES, replace=False)]
    undo = np.argsort(orbits(np.arange(patches.shape[1])[None]))
    for _ in range(rounds):
        atoms = orbits(seeds)
        nearest = np.concatenate([(batch @ atoms.T).argmax(1) for batch in np.array_split(patches, 32)])
        sums = 1e-3 * atoms
        np.add.at(sums, nearest, patches)
        seeds = _unit(np.take_along_axis(sums.reshape(len(seeds), SYMMETRIES, -1), undo[None], 2).sum(1))
    uses = np.repeat(np.bincount(nearest // SYMMETRIES, minlength=len(seeds)) + 1, SYMMETRIES)
    return {"atoms": orbits(seeds), "prior": (uses / uses.sum()).astype(np.float32)}


def fit_lags(soles: list[Array]) -> Array:
    """The second moments of two cells at each offset that a part spans, from soles of one shape."""
    cells, reach = np.stack(soles), PART_CELLS - 1
    padded = np.pad(cells, [(0, 0), (reach, reach), (reach, reach), (0, 0)])
    moved = sliding_window_view(padded, cells.shape[1:3], (1, 2)).transpose(1, 2, 0, 4, 5, 3)
    lags = [[np.tensordot(cells, other, ([0, 1, 2], [0, 1, 2])) for other in row] for row in moved]
    return (np.array(lags) / cells[..., 0].size).astype(np.float16)
