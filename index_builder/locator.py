"""The shipped locator. It belongs to no index."""

from functools import cache
from importlib import resources

import numpy as np

from outsole.engine.basis import Basis
from outsole.engine.masks.locator import Locator


@cache
def shipped_basis() -> Basis:
    with (resources.files(__package__) / "models/default.npz").open("rb") as file, np.load(file) as arrays:
        return Basis({name: arrays[name] for name in arrays if name not in ("atoms", "prior", "lags", "decoys")})


@cache
def shipped_locator() -> Locator:
    """Threads may share it."""
    with (resources.files(__package__) / "models/masks.npz").open("rb") as file, np.load(file) as arrays:
        return Locator(shipped_basis(), arrays)
