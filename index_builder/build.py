"""Build an index and grow it. Only one shard's pictures are in memory at a time."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from outsole.engine.errors import InputError
from outsole.index_builder import presets
from outsole.index_builder.corrections import Metadata
from outsole.index_builder.decoding import Upload, as_source
from outsole.index_builder.encoding import Encoder, encode_here
from outsole.index_builder.enrolment import BuildReport, Enrolment, Slot
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.groups import folder_of
from outsole.index_builder.kinds import IMPRESSION
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.scale import GivenScale
from outsole.index_builder.snapshot import Place, Snapshot
from outsole.index_builder.sources import canonical_id, spelling
from outsole.index_builder.store import Store, open_store
from outsole.index_builder.sweeping import begun_at, contents, new_name, sweep
from outsole.index_builder.versions import last_number, listing, publish
from outsole.index_builder.writing import update

#: How many pictures a model may learn its background from.
SAMPLE_PICTURES = 24

Item = TypeVar("Item")


def sample(items: Sequence[Item]) -> Sequence[Item]:
    """From all over a gallery."""
    return items[:: max(1, -(-len(items) // SAMPLE_PICTURES))]


def _taken(store: Store) -> InputError:
    return InputError(
        f"{store.location} already exists and is not empty, and nothing is overwritten. "
        "Choose a new folder, or grow an index with `outsole index add`."
    )


def build_index(
    gallery: StrPath | Upload,
    index: StrPath,
    scale: GivenScale = None,
    *,
    kind: str = IMPRESSION,
    model: str = presets.DEFAULT,
    shards: int = 1,
    by_folder: bool = False,
    metadata: Metadata | None = None,
    progress: Progress | None = None,
    encoder: Encoder = encode_here,
) -> BuildReport:
    """Index every picture below `gallery` in the new `index`, in at least `shards` shards.

    With `by_folder`, the pictures in a folder below `gallery` are impressions of one reference.
    A picture that cannot be used is left out and named in the report. An interrupted build resumes.
    """
    store = open_store(index)
    enrolment = Enrolment(store, [as_source(gallery)], scale, kind, metadata, encoder, progress, by_folder=by_folder)
    plan = {owner: list(map(Slot, names)) for owner, names in enrolment.groups().items()}
    pictures = enrolment.pictures(sample(list(enrolment.files)))
    if last_number(listing(store)) or any(map(begun_at, contents(store))):  # An unfinished build is begun at 0.
        raise _taken(store)
    weights = presets.write_model(store, new_name("models", None), presets.create_model(model, pictures))
    try:
        first = enrolment.successor(Snapshot(store, Manifest(model, weights)), "build", plan, shards=shards)
        enrolment.require_a_picture()
    except InputError:
        store.delete(folder_of(weights))
        store.abandon()
        raise
    assert first
    try:
        manifest = publish(store, replace(first, swept=1))
    except FileExistsError:
        raise _taken(store) from None
    sweep(store)
    return enrolment.report(manifest)


def _replacing(base: Snapshot, places: list[Place], sources: dict[str, str]) -> list[Slot]:
    """A file replaces the impression that was read from it. Failing that, the first file replaces the first."""
    slots = [Slot(sources.pop(base.record(place).source, None), place) for place in places]
    rest = list(sources.values())
    if rest and not any(slot.file for slot in slots):
        slots[0] = Slot(rest.pop(0), places[0])
    return slots + list(map(Slot, rest))


def add_references(
    index: StrPath,
    paths: StrPath | Upload | Iterable[StrPath | Upload],
    scale: GivenScale = None,
    *,
    kind: str = IMPRESSION,
    existing: Literal["refuse", "replace", "skip"] = "refuse",
    to: str | None = None,
    by_folder: bool = False,
    metadata: Metadata | None = None,
    progress: Progress | None = None,
    encoder: Encoder = encode_here,
) -> BuildReport:
    """Add pictures, and folders of pictures, as a new version of `index`.

    `existing` says what to do with an id that the index already has. A replaced reference keeps its further
    impressions. The pictures may instead all be added `to` one reference, or be grouped `by_folder` as in a build.
    """
    if to is not None and (by_folder or existing != "refuse"):
        raise InputError("Pictures that are added to one reference replace none, skip none and are not grouped.")
    store, given = (
        open_store(index),
        map(as_source, [paths] if isinstance(paths, str | os.PathLike | Upload) else paths),
    )
    enrolment = Enrolment(store, given, scale, kind, metadata, encoder, progress, to and canonical_id(to), by_folder)
    files, groups = enrolment.files, enrolment.groups()

    def change(base: Snapshot) -> Manifest | None:
        present, plan = base.find(groups) if to is None else base.require([to]), {}
        if present and existing == "refuse" and to is None:
            raise InputError(
                f"{files[groups[min(present)][0]]}: the index already has the id '{min(present)}'"
                + f", and {len(present) - 1} more of these" * (len(present) > 1)
                + ". Rename the file, or give --replace, --skip-existing or --to."
            )
        for owner, names in groups.items():
            stored = base.impressions(present[owner]) if owner in present else []
            if stored and existing == "replace":
                plan[owner] = _replacing(base, stored, {spelling(str(files[name])): name for name in names})
            elif not stored or to:
                plan[owner] = [*(Slot(None, place) for place in stored), *map(Slot, names)]
        successor = enrolment.successor(base, "add", plan)
        enrolment.require_a_picture()
        return successor

    return enrolment.report(update(store, change))
