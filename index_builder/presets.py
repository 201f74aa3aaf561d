"""The models by name, and their place in an index."""

from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from typing import Any

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import Model
from outsole.engine.errors import InputError, StoreError
from outsole.engine.learned import LearnedModel
from outsole.engine.thesis.model import TreeModel
from outsole.engine.thesis.presets import PRESETS
from outsole.index_builder.groups import read_group, write_group
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.store import Files, Store

DEFAULT = "default"
KINDS: dict[str, Callable[[Mapping[str, Array], Mapping[str, Any]], Model]] = {
    LearnedModel.kind: LearnedModel,
    TreeModel.kind: TreeModel,
}


def create_model(name: str, pictures: Iterable[Array] = ()) -> Model:
    """The model for a new index. Only the thesis's models look at `pictures`, to learn their background."""
    if name in PRESETS:
        return TreeModel.create(PRESETS[name], pictures)
    if name != DEFAULT:
        raise InputError(f"There is no model '{name}'. Choose from: {', '.join([DEFAULT, *PRESETS])}.")
    with (resources.files(__package__) / "models/default.npz").open("rb") as file, np.load(file) as arrays:
        return LearnedModel(arrays, {})


def write_model(store: Store, model: Model) -> Files:
    return write_group(store, "model", {"kind": model.kind, "settings": model.settings()}, model.arrays(), {})


def read_model(store: Store, manifest: Manifest) -> Model:
    """The index's own weights and settings, whatever this release ships."""
    attributes, arrays = read_group(store, "model", manifest.model_files)
    if attributes["kind"] not in KINDS:
        raise StoreError(f"{store.root} uses a model that this release lacks. Upgrade outsole to open it.")
    return KINDS[attributes["kind"]](arrays, attributes["settings"])
