"""The models by name, and their place in an index. The thesis's are imported on use: they need scipy."""

from collections.abc import Iterable, Mapping
from importlib import resources
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import Model
from outsole.engine.errors import InputError, StoreError
from outsole.engine.learned import LearnedModel
from outsole.engine.params import Params
from outsole.index_builder.groups import Group, write_group, zarr_files
from outsole.index_builder.store import Store, Stored

DEFAULT = "default"

_in_use: WeakValueDictionary[tuple[str, Stored], Model] = WeakValueDictionary()
_reading = Lock()


def create_model(name: str, pictures: Iterable[Array] = ()) -> Model:
    """The model for a new index. Only the thesis's models look at `pictures`, to learn their background."""
    if name == DEFAULT:
        with (resources.files(__package__) / "models/default.npz").open("rb") as file, np.load(file) as arrays:
            return LearnedModel(arrays, {})
    from outsole.engine.thesis.model import TreeModel
    from outsole.engine.thesis.presets import PRESETS

    if name not in PRESETS:
        raise InputError(f"There is no model '{name}'. Choose from: {', '.join([DEFAULT, *PRESETS])}.")
    return TreeModel.create(PRESETS[name], pictures)


def restore_model(kind: str, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> Model:
    # Read-only arrays, as a store or Ray gives them, would have every kernel compiled again.
    arrays = {name: array.copy() for name, array in arrays.items()}
    if kind == LearnedModel.kind:
        if unknown := sorted(settings.keys() - vars(Params())):
            raise StoreError(f"The index has a setting, '{unknown[0]}', that this release lacks. Upgrade outsole.")
        return LearnedModel(arrays, settings)
    from outsole.engine.thesis.model import TreeModel

    if kind != TreeModel.kind:
        raise StoreError(f"The index uses a kind of model, '{kind}', that this release lacks. Upgrade outsole.")
    return TreeModel(arrays, settings)


def write_model(store: Store, folder: str, model: Model) -> Stored:
    """Equal models get seals with equal checksums."""
    attributes = {"kind": model.kind, "settings": model.settings()}
    return write_group(store, folder, attributes, zarr_files(model.arrays(), {}))


def read_model(store: Store, weights: Stored) -> Model:
    """The index's own weights and settings, whatever this release ships. Its users in one process share a copy."""
    with _reading:
        if (model := _in_use.get((store.location, weights))) is None:
            group = Group(store, weights)
            model = restore_model(group.attributes["kind"], group.arrays(), group.attributes["settings"])
            _in_use[store.location, weights] = model
        return model
