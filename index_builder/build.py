"""Build an index and grow it. Only one shard's impressions are in memory at a time."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Literal

from outsole.engine.arrays import Array
from outsole.engine.contract import Model
from outsole.engine.errors import InputError
from outsole.engine.geometry import PX_PER_CM
from outsole.engine.threads import parallel
from outsole.index_builder import presets
from outsole.index_builder.catalogue import Record
from outsole.index_builder.folders import Progress, StrPath, new_folder
from outsole.index_builder.images import read_image
from outsole.index_builder.manifest import Manifest, ShardEntry, publish, read_manifest
from outsole.index_builder.scale import Scale, require_scale
from outsole.index_builder.shard import Impression, Shard, write_shard
from outsole.index_builder.sources import find_references
from outsole.index_builder.store import Store

MAX_SHARD_ROWS = 1024
#: How many pictures a model may learn its background from.
SAMPLE_PICTURES = 24


@dataclass(frozen=True)
class BuildReport:
    added: int
    references: int  #: in the index now
    failures: tuple[str, ...]  #: a message for each picture that was left out
    ignored: tuple[Path, ...]  #: files in the folders that are not pictures
    replaced: tuple[str, ...] = ()  #: ids


def _enrol(model: Model, name: str, path: Path, scale: Scale) -> Impression | InputError:
    try:
        picture = read_image(path, scale)
    except InputError as error:
        return error
    try:
        encoding = model.encode(picture)
    except InputError as error:
        return InputError(f"{path}: {error}")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    source = os.fsencode(path.absolute()).decode(errors="backslashreplace")
    height_cm, width_cm = (side / PX_PER_CM for side in picture.shape)
    return Impression(Record(name, source, digest, scale.ppcm, scale.source, width_cm, height_cm), encoding, picture)


def _write_shards(
    store: Store, model: Model, files: dict[str, str], scale: Scale, shards: int, progress: Progress | None
) -> tuple[list[ShardEntry], dict[str, str]]:
    """At least `shards` shards of even size, and a message for each id that was left out."""
    shards = min(len(files), max(shards, -(-len(files) // MAX_SHARD_ROWS)))
    outcomes = enumerate(parallel(lambda name: (name, _enrol(model, name, Path(files[name]), scale)), files), 1)
    entries, failures = [], {}
    for shard in range(shards):
        impressions = []
        for done, (name, outcome) in islice(outcomes, len(range(shard, len(files), shards))):
            if isinstance(outcome, InputError):
                failures[name] = str(outcome)
            else:
                impressions.append(outcome)
            if progress:
                progress(done, len(files))
        if impressions:
            entries.append(write_shard(store, impressions))
    if not entries:
        more = [f"... and {len(failures) - 10} more."] * (len(failures) > 10)
        raise InputError("\n".join(["No picture could be used.", *islice(failures.values(), 10), *more]))
    return entries, failures


def _sample(files: dict[str, str], scale: Scale) -> Iterator[Array]:
    """Pictures from all over the gallery. One that cannot be read is reported when it is enrolled."""
    for path in islice(files.values(), 0, None, -(-len(files) // SAMPLE_PICTURES)):
        with suppress(InputError):
            yield read_image(Path(path), scale)


def _stamp() -> dict[str, str]:
    return {"created": datetime.now(UTC).isoformat(timespec="seconds"), "software": version("outsole")}


def build_index(
    gallery: StrPath,
    index: StrPath,
    scale: Scale | None,
    *,
    model: str = presets.DEFAULT,
    shards: int = 1,
    progress: Progress | None = None,
) -> BuildReport:
    """Index every picture below `gallery` in the new folder `index`, in at least `shards` shards.

    A picture that cannot be used is left out and named in the report.
    """
    files, ignored = find_references([Path(gallery)])
    scale = require_scale(scale, gallery)
    created = presets.create_model(model, _sample(files, scale))
    remedy = "Choose a new folder, or grow an index with `outsole index add`."
    with new_folder(Path(index), ("model", "shards", "catalogue", "manifests"), remedy):
        store = Store(Path(index))
        model_files = presets.write_model(store, created)
        entries, failures = _write_shards(store, created, files, scale, shards, progress)
        manifest = Manifest(version=1, model=model, model_files=model_files, shards=tuple(entries), **_stamp())
        publish(store, manifest)
    return BuildReport(manifest.references, manifest.references, tuple(failures.values()), tuple(ignored))


def add_references(
    index: StrPath,
    paths: StrPath | Iterable[StrPath],
    scale: Scale | None,
    *,
    existing: Literal["refuse", "replace", "skip"] = "refuse",
    progress: Progress | None = None,
) -> BuildReport:
    """Add pictures, and folders of pictures, as a new version of `index`.

    `existing` says what to do with an id that the index already has.
    """
    store = Store(Path(index))
    manifest = read_manifest(store)
    files, ignored = find_references(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    scale = require_scale(scale, next(iter(files.values()), index))
    clashes = []
    for entry in manifest.shards:
        shard = Shard(store, entry)
        clashes.append({shard.ids[row]: row for row in shard.live.tolist() if shard.ids[row] in files})
    names = sorted(name for rows in clashes for name in rows)
    if existing == "skip":
        for name in names:
            del files[name]
        if not files:
            return BuildReport(0, manifest.references, (), tuple(ignored))
        names, clashes = [], [{} for _ in clashes]
    if names and existing != "replace":
        raise InputError(
            f"{files[names[0]]}: the index already has the id '{names[0]}'"
            + f", and {len(names) - 1} more of these" * (len(names) > 1)
            + ". Rename the file, or give --replace or --skip-existing."
        )
    entries, failures = _write_shards(store, presets.read_model(store, manifest), files, scale, 1, progress)
    kept = [
        replace(entry, removed=(*entry.removed, *(row for name, row in rows.items() if name not in failures)))
        for entry, rows in zip(manifest.shards, clashes, strict=True)
    ]
    shards = tuple(entry for entry in kept + entries if len(entry.removed) < entry.rows)
    manifest = Manifest(
        manifest.version + 1,
        model=manifest.model,
        model_files=manifest.model_files,
        shards=shards,
        **_stamp(),
    )
    publish(store, manifest)
    replaced = tuple(name for name in names if name not in failures)
    added = len(files) - len(failures)
    return BuildReport(added, manifest.references, tuple(failures.values()), tuple(ignored), replaced)
