"""The models by name, and their place in an index."""

from importlib import resources

import numpy as np

from outsole.engine.contract import Model
from outsole.engine.errors import InputError, StoreError
from outsole.engine.learned import LearnedModel
from outsole.index_builder.groups import read_group, write_group
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.store import Files, Store

DEFAULT = "default"
KINDS = {LearnedModel.kind: LearnedModel}


def create_model(name: str) -> Model:
    if name != DEFAULT:
        raise InputError(f"There is no model '{name}'. Choose from: {DEFAULT}.")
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
