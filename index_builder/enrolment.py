"""Turn files into the next version of an index: what `build`, `add` and `sync` have in common."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import islice
from pathlib import Path

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.engine.threads import parallel
from outsole.index_builder.catalogue import Record
from outsole.index_builder.corrections import Corrections, Metadata, corrected, read_corrections
from outsole.index_builder.decoding import Source, Upload, opened, read_file
from outsole.index_builder.encoding import Encoder, Job, gather
from outsole.index_builder.folders import Progress
from outsole.index_builder.images import read_reference
from outsole.index_builder.kinds import IMPRESSION, KINDS
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.metadata import Facts
from outsole.index_builder.scale import GivenScale, Scale, scale_in
from outsole.index_builder.shard import Contents
from outsole.index_builder.snapshot import Place, Snapshot
from outsole.index_builder.sources import find_references, some, spelling
from outsole.index_builder.store import Store
from outsole.index_builder.tags import scale_of
from outsole.index_builder.writing import ShardWriter


@dataclass(frozen=True)
class BuildReport:
    added: int = 0  #: pictures that were indexed, replacements included
    references: int = 0  #: in the index now
    failures: tuple[str, ...] = ()  #: a message for each picture that was left out
    ignored: tuple[Path, ...] = ()  #: files in the folders that are not pictures
    replaced: tuple[str, ...] = ()  #: ids
    removed: tuple[str, ...] = ()  #: ids
    missing: tuple[str, ...] = ()  #: ids that a sync kept, though their files are gone
    corrected: tuple[str, ...] = ()  #: ids that were not indexed now, but whose metadata changed
    unmatched: tuple[str, ...] = ()  #: a message for each row of the metadata that names no reference
    resumed: int = 0  #: of those added, how many an interrupted run had finished
    version: int = 0  #: of the index now
    scales: dict[str, int] = field(default_factory=dict)  #: how many of those added were read at each scale


def without(manifest: Manifest, places: Iterable[Place]) -> Manifest:
    rows = defaultdict(list)
    for position, row in places:
        rows[position].append(row)
    return manifest.with_shards(
        entry._replace(removed=tuple(sorted({*entry.removed, *rows[position]})))
        for position, entry in enumerate(manifest.shards)
    )


def refusal(heading: str, failures: Collection[str]) -> InputError:
    more = [f"... and {len(failures) - 10} more."] * (len(failures) > 10)
    return InputError("\n".join([heading, *islice(failures, 10), *more]))


def _digest(path: Source) -> str | InputError:
    try:
        return sha256(read_file(path)).hexdigest()
    except InputError as error:
        return error


class Enrolment:
    """One command's pictures, on their way into an index."""

    def __init__(
        self,
        store: Store,
        paths: Iterable[Source],
        scale: GivenScale,
        kind: str,
        metadata: Metadata | None,
        encoder: Encoder,
        progress: Progress | None,
    ) -> None:
        if kind not in KINDS:
            raise InputError(f"There is no kind of reference '{kind}'. Choose from: {', '.join(KINDS)}.")
        self.files, self.ignored = find_references(paths)
        self._scale, self._metadata, self._encoder, self._progress = scale, metadata, encoder, progress
        self._writer, self._report = ShardWriter(store), BuildReport()
        self._kind, self._digests, self._scales = kind, dict[str, str](), dict[str, Scale]()
        #: By id. These pictures are not tried again.
        self.failures: dict[str, str] = {}

    def digests(self, ids: Collection[str]) -> dict[str, str]:
        """The SHA-256 of each of those files that has not failed."""
        new = [name for name in ids if name not in self._digests and name not in self.failures]
        for name, digest in zip(new, parallel(_digest, (self.files[name] for name in new)), strict=True):
            if isinstance(digest, InputError):
                self.failures[name] = str(digest)
            else:
                self._digests[name] = digest
        return {name: self._digests[name] for name in ids if name not in self.failures}

    def _find_scale(self, name: str) -> Scale | InputError:
        try:
            with opened(self.files[name]) as picture:
                return scale_of(picture, self._scale, scan=self._kind == IMPRESSION)
        except InputError as error:
            return error

    def _scaled(self, ids: Collection[str], facts: Mapping[str, Facts]) -> list[str]:
        """Those whose scale is known: from the table, else as given, else from the picture."""
        unknown = []
        for name in (name for name in ids if name not in self._scales and name not in self.failures):
            try:
                if isinstance(scale := scale_in(facts.get(name, {})) or self._scale, Scale):
                    self._scales[name] = scale
                else:
                    unknown.append(name)
            except InputError as error:
                self.failures[name] = f"{self.files[name]}: {error}"
        for done, (name, found) in enumerate(zip(unknown, parallel(self._find_scale, unknown), strict=True)):
            if isinstance(found, InputError):
                self.failures[name] = str(found)
            else:
                self._scales[name] = found
            if self._progress:
                self._progress(done, len(unknown))
        return [name for name in ids if name in self._scales]

    def _corrections(self, ids: Iterable[str], columns: tuple[str, ...]) -> Corrections:
        if self._metadata is None:
            return Corrections({}, columns)
        return read_corrections(self._metadata, {*ids, *self.files}, columns)

    def pictures(self, ids: Collection[str]) -> Iterator[Array]:
        """For a model to learn from. One that cannot be read is reported when it is enrolled."""
        for name in self._scaled(ids, self._corrections((), ()).facts):
            with suppress(InputError):
                yield read_reference(self.files[name], self._scales[name], self._kind)

    def _records(self, ids: Collection[str], facts: Mapping[str, Facts]) -> list[Record]:
        ids, scales = self._scaled(ids, facts), self._scales
        if ids and self._progress:
            self._progress(0, len(ids))
        return [
            Record(
                name, spelling(str(self.files[name])), digest, float(scales[name].ppcm), scales[name].source, self._kind
            )
            for name, digest in self.digests(ids).items()
        ]

    def _job(self, record: Record) -> Job:
        file = self.files[record.id]
        return Job(record, file.data if isinstance(file, Upload) else file, self._scales[record.id])

    def successor(
        self,
        base: Snapshot,
        action: str,
        ids: Collection[str],
        *,
        shards: int = 1,
        remove: Collection[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> Manifest | None:
        """`base` with the files of `ids` and without `remove`, or None if that and the metadata change nothing.

        A picture that replaces a reference keeps its metadata, and so does one that was `renamed` from it.
        """
        store, manifest, renamed = base.store, base.manifest, renamed or {}
        corrections = self._corrections(() if self._metadata is None else base.ids(), manifest.columns)

        def make(batches: list[list[Record]]) -> Iterator[Contents]:
            jobs = (self._job(record) for batch in batches for record in batch)
            return gather(batches, self._encoder(base.model, jobs), self.failures, self._progress)

        wanted = self._records(ids, corrections.facts)
        written = list(self._writer.fill(manifest, manifest.weights, wanted, shards, make))
        added = sorted(record.id for _, records in written for record in records)
        places = base.find({*added, *remove, *renamed.values()})
        replaced = [name for name in added if name in places]
        manifest = without(manifest, (places[name] for name in (*replaced, *remove)))
        manifest = manifest.with_shards((*manifest.shards, *(entry for entry, _ in written)))

        facts = dict(corrections.facts)
        for name in added:
            if place := places.get(renamed.get(name, name)):
                facts[name] = {**base.metadata(place), **facts.get(name, {})}
        manifest, changed = corrected(Snapshot(store, manifest, base), facts, corrections.columns)
        changed = sorted({*changed} - {*added})
        self._report = BuildReport(
            len(added),
            replaced=tuple(replaced),
            removed=tuple(remove),
            corrected=tuple(changed),
            unmatched=corrections.unmatched,
            scales=dict(Counter(str(self._scales[name]) for name in added).most_common()),
        )
        new = [name for name in added if name not in places]
        news = {"added": new, "replaced": replaced, "removed": remove, "corrected": changed}
        detail = "; ".join(f"{verb} {some(names)}" for verb, names in news.items() if names)
        return manifest.successor(action, detail) if detail else None

    def require_a_picture(self) -> None:
        if self.failures and not self._report.added:
            raise refusal("No picture could be used.", self.failures.values())

    def report(self, manifest: Manifest) -> BuildReport:
        return replace(
            self._report,
            references=manifest.references,
            failures=tuple(self.failures[name] for name in sorted(self.failures)),
            ignored=tuple(self.ignored),
            resumed=self._writer.resumed,
            version=manifest.version,
        )
