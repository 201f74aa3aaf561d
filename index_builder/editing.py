"""Changes that read no picture file: removing, detaching, correcting metadata, compacting and re-encoding."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path, PurePath

from outsole.engine.contract import Model
from outsole.engine.errors import InputError
from outsole.index_builder import presets, writing
from outsole.index_builder.build import sample
from outsole.index_builder.catalogue import Record, by_reference
from outsole.index_builder.corrections import Metadata, corrected, read_corrections
from outsole.index_builder.encoding import Encoder, Job, encode_here, gather
from outsole.index_builder.enrolment import BuildReport, refusal, without
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.manifest import Manifest, ShardEntry
from outsole.index_builder.metadata import Facts, write_table
from outsole.index_builder.shard import Contents, Shard
from outsole.index_builder.snapshot import Place, Snapshot
from outsole.index_builder.sources import canonical_id, canonical_ids, some, spelling
from outsole.index_builder.store import Stored, open_store
from outsole.index_builder.sweeping import new_name
from outsole.index_builder.writing import Maker, ShardWriter, shard_count, update

Places = dict[Record, Place]
#: The least that names an impression by its checksum.
DIGEST_LETTERS = 8


def _report(manifest: Manifest, report: BuildReport | None = None) -> BuildReport:
    return replace(report or BuildReport(), references=manifest.references, version=manifest.version)


def remove_references(index: StrPath, ids: str | Iterable[str]) -> BuildReport:
    """Leave references out of the next version. If the index lacks one of them, none is removed."""
    names = canonical_ids(ids)

    def change(base: Snapshot) -> Manifest | None:
        remainder = without(base.manifest, base.require(names).values())
        return remainder.successor("remove", f"removed {some(names)}") if names else None

    return _report(update(open_store(index), change), BuildReport(removed=tuple(names)))


def set_metadata(index: StrPath, metadata: Metadata) -> BuildReport:
    """Set the given columns of the given references. An empty value clears the old one."""
    report = BuildReport()

    def change(base: Snapshot) -> Manifest | None:
        nonlocal report
        facts, columns, unmatched = read_corrections(metadata, set(base.ids()), base.manifest.columns)
        manifest, changed = corrected(base, facts, columns)
        report = BuildReport(corrected=tuple(changed), unmatched=unmatched)
        return manifest.successor("metadata", f"corrected {some(changed)}") if changed else None

    manifest = update(open_store(index), change)
    return _report(manifest, report)


def _runs(base: Snapshot, places: Places, batch: list[Record]) -> Iterator[tuple[list[Record], Shard, list[int]]]:
    """Each stretch of `batch` that lies in one shard, with that shard and its rows."""
    for position, run in groupby(batch, lambda record: places[record].shard):
        records = list(run)
        yield records, base.shard(position), [places[record].row for record in records]


def _rewritten(
    writer: ShardWriter, base: Snapshot, places: Places, weights: Stored, shards: int, make: Maker
) -> list[ShardEntry]:
    """New shards for the references at `places`, with their metadata."""
    entries = []
    for entry, records in writer.fill(base.manifest, weights, list(places), shards, make):
        facts: list[Facts] = []
        for first, *further in by_reference(records).values():
            facts += [base.metadata(base.first(places[first])), *[{}] * len(further)]
        entries.append(entry._replace(metadata=write_table(base.store, new_name("metadata", base.manifest), facts)))
    return entries


def _encoding(
    base: Snapshot,
    places: Places,
    model: Model,
    encoder: Encoder,
    failures: dict[Record, str],
    progress: Progress | None,
) -> Maker:
    """From the stored pictures."""

    def make(batches: list[list[Record]]) -> Iterator[Contents]:
        jobs = (
            Job(record, picture())
            for batch in batches
            for records, shard, rows in _runs(base, places, batch)
            for record, picture in zip(records, shard.pictures.fetch(rows), strict=True)
        )
        return gather(model, batches, encoder(model, jobs), failures, progress)

    return make


def _named(records: list[Record], name: int | StrPath) -> Record:
    text = spelling(str(name))
    path = spelling(str(Path(text).parent.resolve() / Path(text).name))
    found = [record for n, record in enumerate(records, 1) if text == str(n)] or [
        record
        for record in records
        if record.source == path
        or canonical_id(text) == canonical_id(PurePath(record.source).name)
        or (len(text) >= DIGEST_LETTERS and record.sha256.startswith(text))
    ]
    if len(found) != 1:
        listed = some([f"{n} ({record.source})" for n, record in enumerate(records, 1)])
        raise InputError(
            f"'{records[0].id}' has {len(found) or 'no'} impressions '{text}'. Give the number of one: {listed}."
        )
    return found[0]


def detach_impressions(
    index: StrPath, reference: str, impressions: int | StrPath | Iterable[int | StrPath]
) -> BuildReport:
    """Take impressions from a reference, which then ranks as if it had never had them.

    Each is named by its number from 1, its file, or the start of its SHA-256.
    """
    store, report = open_store(index), BuildReport()
    writer = ShardWriter(store)
    names = [impressions] if isinstance(impressions, int | str | os.PathLike) else list(impressions)

    def change(base: Snapshot) -> Manifest | None:
        nonlocal names, report
        first, manifest, failures = base.place(reference), base.manifest, dict[Record, str]()
        places = {base.record(place): place for place in base.impressions(first)}
        doomed = dict.fromkeys(_named(list(places), name) for name in names)
        names = [record.sha256 for record in doomed]  # Another writer may change the numbers.
        if not (left := {record: place for record, place in places.items() if record not in doomed}):
            raise InputError(f"'{reference}' would have no impression left. Remove the reference instead.")
        if not doomed:
            return None
        make = _encoding(base, left, base.model, encode_here, failures, None)
        entries = _rewritten(writer, base, left, manifest.weights, 1, make)
        if failures:
            raise refusal("Nothing was detached.", failures.values())
        report = BuildReport(detached=tuple(f"{record.source} from {record.id}" for record in doomed))
        manifest = manifest.with_shards([*without(manifest, [first]).shards, *entries])
        return manifest.successor("detach", f"detached {len(doomed)} from {base.record(first).id}")

    manifest = update(store, change)
    return _report(manifest, report)


def compact_index(index: StrPath, *, shards: int = 1, progress: Progress | None = None) -> BuildReport:
    """Merge small shards and drop removed rows, leaving at least `shards`. No ranking changes."""
    store = open_store(index)
    writer = ShardWriter(store)

    def change(base: Snapshot) -> Manifest | None:
        entries = base.manifest.shards
        chosen = {
            position: entry
            for position, entry in enumerate(entries)
            if entry.removed or 2 * entry.rows < writing.MAX_SHARD_ROWS or len(entries) < shards
        }
        kept = [entry for position, entry in enumerate(entries) if position not in chosen]
        merging = base.manifest.with_shards(chosen.values())
        count = shard_count(merging.references, merging.impressions, shards - len(kept))
        if count == len(chosen) and not any(entry.removed for entry in chosen.values()):
            return None
        places = dict(base.records(chosen))

        def make(batches: list[list[Record]]) -> Iterator[Contents]:
            for batch, done in zip(batches, accumulate(map(len, batches)), strict=True):
                yield Contents.join([shard.contents(rows) for _, shard, rows in _runs(base, places, batch)])
                if progress:
                    progress(done, sum(map(len, batches)))

        merged = _rewritten(writer, base, places, base.manifest.weights, count, make)
        return base.manifest.with_shards(kept + merged).successor("compact", f"{len(chosen)} shards into {len(merged)}")

    return _report(update(store, change))


def rebuild_index(
    index: StrPath, *, model: str | None = None, progress: Progress | None = None, encoder: Encoder = encode_here
) -> BuildReport:
    """Encode the stored pictures again: with `model`, or with this release's form of the index's own."""
    store = open_store(index)
    writer = ShardWriter(store)
    chosen: dict[int, Snapshot] = {}

    def change(base: Snapshot) -> Manifest:
        places, failures = dict(base.records()), dict[Record, str]()
        # A model that is learned from the gallery must stay the same for every attempt, unless a prune has deleted it.
        if base.manifest.swept not in chosen:
            name = model or base.manifest.model
            pictures = (base.picture(places[record]) for record in sample(sorted(places)))
            weights = presets.write_model(
                store, new_name("models", base.manifest), presets.create_model(name, pictures)
            )
            chosen[base.manifest.swept] = Snapshot(store, Manifest(name, weights))
        target = chosen[base.manifest.swept]
        make = _encoding(base, places, target.model, encoder, failures, progress)
        name, weights = target.manifest.model, target.manifest.weights
        entries = _rewritten(writer, base, places, weights, len(base.manifest.shards), make)
        if failures:
            ids = some(by_reference(failures))
            heading = f"The model {name} cannot use {ids}, so nothing was changed. Remove or replace them."
            raise refusal(heading, failures.values())
        return base.manifest.with_shards(entries).successor("rebuild", f"with {name}", model=name, weights=weights)

    manifest = update(store, change)
    return _report(manifest, BuildReport(added=manifest.impressions, resumed=writer.resumed))
