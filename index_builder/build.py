"""Build an index, grow it, and keep it in step with a folder. Only one shard's pictures are in memory at a time."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from outsole.engine.errors import InputError
from outsole.index_builder import presets
from outsole.index_builder.catalogue import Record
from outsole.index_builder.corrections import Metadata
from outsole.index_builder.decoding import Upload, as_source
from outsole.index_builder.encoding import Encoder, encode_here
from outsole.index_builder.enrolment import BuildReport, Enrolment, refusal
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.groups import folder_of
from outsole.index_builder.kinds import IMPRESSION
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.scale import GivenScale
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.sources import id_of, spelling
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
    metadata: Metadata | None = None,
    progress: Progress | None = None,
    encoder: Encoder = encode_here,
) -> BuildReport:
    """Index every picture below `gallery` in the new `index`, in at least `shards` shards.

    A picture that cannot be used is left out and named in the report. An interrupted build resumes.
    """
    store = open_store(index)
    enrolment = Enrolment(store, [as_source(gallery)], scale, kind, metadata, encoder, progress)
    pictures = enrolment.pictures(sample(list(enrolment.files)))
    if last_number(listing(store)) or any(map(begun_at, contents(store))):  # An unfinished build is begun at 0.
        raise _taken(store)
    weights = presets.write_model(store, new_name("models", None), presets.create_model(model, pictures))
    try:
        first = enrolment.successor(Snapshot(store, Manifest(model, weights)), "build", enrolment.files, shards=shards)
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


def add_references(
    index: StrPath,
    paths: StrPath | Upload | Iterable[StrPath | Upload],
    scale: GivenScale = None,
    *,
    kind: str = IMPRESSION,
    existing: Literal["refuse", "replace", "skip"] = "refuse",
    metadata: Metadata | None = None,
    progress: Progress | None = None,
    encoder: Encoder = encode_here,
) -> BuildReport:
    """Add pictures, and folders of pictures, as a new version of `index`.

    `existing` says what to do with an id that the index already has.
    """
    store, given = (
        open_store(index),
        map(as_source, [paths] if isinstance(paths, str | os.PathLike | Upload) else paths),
    )
    enrolment = Enrolment(store, given, scale, kind, metadata, encoder, progress)

    def change(base: Snapshot) -> Manifest | None:
        present = {} if existing == "replace" else base.find(enrolment.files)
        if present and existing != "skip":
            raise InputError(
                f"{enrolment.files[min(present)]}: the index already has the id '{min(present)}'"
                + f", and {len(present) - 1} more of these" * (len(present) > 1)
                + ". Rename the file, or give --replace or --skip-existing."
            )
        successor = enrolment.successor(base, "add", [name for name in enrolment.files if name not in present])
        enrolment.require_a_picture()
        return successor

    return enrolment.report(update(store, change))


def _came_from(record: Record, folder: Path) -> bool:
    source = Path(record.source)
    return folder in source.parents and id_of(source.relative_to(folder)) == record.id


def sync_index(
    index: StrPath,
    gallery: StrPath,
    scale: GivenScale = None,
    *,
    kind: str = IMPRESSION,
    delete: bool = False,
    metadata: Metadata | None = None,
    progress: Progress | None = None,
    encoder: Encoder = encode_here,
) -> BuildReport:
    """Add the gallery's new pictures, and replace those whose content has changed.

    With `delete`, also remove the references that came from this folder and whose files are gone.
    """
    if Path(gallery).is_file():
        raise InputError(f"{gallery} is a file, but a sync follows a folder. Add a file with `outsole index add`.")
    store, folder = open_store(index), Path(spelling(str(Path(gallery).resolve())))
    enrolment = Enrolment(store, [Path(gallery)], scale, kind, metadata, encoder, progress)
    if delete and (lost := [path for path in enrolment.ignored if not path.exists()]):
        raise InputError(f"{lost[0]} is a link that leads nowhere, perhaps to pictures. Repair or delete it first.")
    gone: list[str] = []

    def change(base: Snapshot) -> Manifest | None:
        if not (digests := enrolment.digests(enrolment.files)):
            raise refusal("No picture could be used.", enrolment.failures.values())
        records = {record.id: record for record, _ in base.records()}
        ours = {name for name, record in records.items() if _came_from(record, folder)}
        gone[:] = sorted(ours - enrolment.files.keys())
        ids = []
        for name, digest in digests.items():
            if name not in records or (records[name].sha256 != digest and name in ours):
                ids.append(name)
            elif records[name].sha256 != digest:
                enrolment.failures[name] = (
                    f"{enrolment.files[name]}: the index has another picture as '{name}', from {records[name].source}. "
                    "Rename the file, or give it to `index add --replace`."
                )
        former = {records[name].sha256: name for name in gone}
        renamed = {name: former[digests[name]] for name in ids if name not in records and digests[name] in former}
        return enrolment.successor(base, "sync", ids, remove=gone if delete else (), renamed=renamed)

    report = enrolment.report(update(store, change))
    return replace(report, missing=() if delete else tuple(gone))
