"""Turn files into the next version of an index: what `build`, `add` and `sync` have in common."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.engine.threads import parallel
from outsole.index_builder.catalogue import Record, by_reference
from outsole.index_builder.corrections import Corrections, Metadata, corrected, read_corrections
from outsole.index_builder.decoding import Source, Upload, opened, read_file
from outsole.index_builder.encoding import Encoder, Job, gather
from outsole.index_builder.folders import Progress
from outsole.index_builder.images import read_reference
from outsole.index_builder.kinds import IMPRESSION, KINDS
from outsole.index_builder.manifest import Manifest, ShardEntry
from outsole.index_builder.metadata import Facts
from outsole.index_builder.scale import GivenScale, Scale, scale_in
from outsole.index_builder.shard import Contents
from outsole.index_builder.snapshot import Place, Snapshot
from outsole.index_builder.sources import find_references, folder_id, some, spelling
from outsole.index_builder.store import Store
from outsole.index_builder.tags import scale_of
from outsole.index_builder.writing import ShardWriter

#: Of one reference. Each makes it slower to match and to change.
MAX_IMPRESSIONS = 32


@dataclass(frozen=True)
class BuildReport:
    added: int = 0  #: pictures that were indexed, replacements included
    references: int = 0  #: in the index now
    failures: tuple[str, ...] = ()  #: a message for each picture that was left out
    ignored: tuple[Path, ...] = ()  #: files in the folders that are not pictures
    replaced: tuple[str, ...] = ()  #: ids
    removed: tuple[str, ...] = ()  #: ids
    extended: tuple[str, ...] = ()  #: ids that gained an impression
    detached: tuple[str, ...] = ()  #: for each impression that was detached, "FILE from ID"
    repeated: tuple[str, ...] = ()  #: a message for each picture that its reference already had
    missing: tuple[str, ...] = ()  #: ids that a sync kept as they were, though a file of each is gone
    corrected: tuple[str, ...] = ()  #: ids that were not indexed now, but whose metadata changed
    unmatched: tuple[str, ...] = ()  #: a message for each row of the metadata that names no reference
    resumed: int = 0  #: of those added, how many an interrupted run had finished
    version: int = 0  #: of the index now
    scales: dict[str, int] = field(default_factory=dict)  #: how many of those added were read at each scale


class Slot(NamedTuple):
    """An impression of the next version: from this file if it can be used, or else the stored one, if any."""

    file: str | None = None  #: among `Enrolment.files`
    stored: Place | None = None


#: The impressions that references are to have, by id.
Plan = Mapping[str, Sequence[Slot]]


def without(manifest: Manifest, places: Iterable[Place]) -> Manifest:
    """Less the references that begin at `places`."""
    rows: dict[int, list[int]] = defaultdict(list)
    for position, row in places:
        rows[position] += manifest.shards[position].impressions(row)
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
    """One command's pictures, on their way into an index.

    A file goes by the id that it would have on its own. If all go `to` one reference, that is a mere number.
    """

    def __init__(
        self,
        store: Store,
        paths: Iterable[Source],
        scale: GivenScale,
        kind: str,
        metadata: Metadata | None,
        encoder: Encoder,
        progress: Progress | None,
        to: str | None = None,
        by_folder: bool = False,
    ) -> None:
        if kind not in KINDS:
            raise InputError(f"There is no kind of reference '{kind}'. Choose from: {', '.join(KINDS)}.")
        self.files, self.ignored = find_references(paths, by_file=to is not None)
        #: The id of each file's reference.
        self.owners = {name: to or (folder_id(name) if by_folder else name) for name in self.files}
        self._scale, self._metadata, self._encoder, self._progress = scale, metadata, encoder, progress
        self._writer, self._report = ShardWriter(store), BuildReport()
        self._kind, self._digests, self._scales = kind, dict[str, str](), dict[str, Scale]()
        self._repeated: dict[str, str] = {}
        #: By file. These pictures are not tried again.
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
                if isinstance(
                    scale := scale_in(facts.get(name, {})) or scale_in(facts.get(self.owners[name], {})) or self._scale,
                    Scale,
                ):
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
        return read_corrections(
            self._metadata, {*ids, *(name for name in self.files if name[0] != "/"), *self.owners.values()}, columns
        )

    def pictures(self, ids: Collection[str]) -> Iterator[Array]:
        """For a model to learn from. One that cannot be read is reported when it is enrolled."""
        for name in self._scaled(ids, self._corrections((), ()).facts):
            with suppress(InputError):
                yield read_reference(self.files[name], self._scales[name], self._kind)

    def groups(self) -> dict[str, list[str]]:
        """Each reference's files."""
        groups = defaultdict(list)
        for name, owner in self.owners.items():
            groups[owner].append(name)
        return dict(sorted(groups.items()))

    def _record(self, owner: str, name: str) -> Record:
        scale, source = self._scales[name], spelling(str(self.files[name]))
        return Record(owner, source, self._digests[name], float(scale.ppcm), scale.source, self._kind)

    def _filled(self, base: Snapshot, owner: str, slots: Sequence[Slot]) -> dict[Record, Slot]:
        """A reference's impressions, each with the file or the place that it comes from. None is there twice."""
        filled: dict[str, tuple[Record, Slot]] = {}
        for name, place in slots:
            if name is not None and name not in self.failures:
                record, slot = self._record(owner, name), Slot(name, place)
                if record.sha256 in filled:
                    self._repeated[name] = (
                        f"{record.source} is the same file as {filled[record.sha256][0].source}, which '{owner}' has."
                    )
            elif place:
                record, slot = base.record(place)._replace(id=owner), Slot(None, place)
            else:
                continue
            filled.setdefault(record.sha256, (record, slot))
        if len(filled) > MAX_IMPRESSIONS:
            raise InputError(
                f"'{owner}' would have {len(filled)} impressions, past the limit of {MAX_IMPRESSIONS}. Give fewer."
            )
        return dict(filled.values())

    def _write(self, base: Snapshot, plan: Plan, shards: int) -> tuple[list[ShardEntry], dict[str, dict[Record, Slot]]]:
        """New shards for the references that `plan` changes, and what each of those then has."""
        entries, written, places = [], dict[str, dict[Record, Slot]](), base.find(plan)
        slots, failures = dict[Record, Slot](), dict[Record, str]()

        def job(record: Record) -> Job:
            name, place = slots[record]
            if name is None:
                assert place
                return Job(record, base.picture(place))
            file = self.files[name]
            return Job(record, file.data if isinstance(file, Upload) else file, self._scales[name])

        def make(batches: list[list[Record]]) -> Iterator[Contents]:
            outcomes = self._encoder(base.model, (job(record) for batch in batches for record in batch))
            return gather(base.model, batches, outcomes, failures, self._progress)

        while plan:
            slots, failures = {}, {}
            for owner, own in plan.items():
                filled = self._filled(base, owner, own)
                before = base.impressions(places[owner]) if owner in places else []
                if list(filled.values()) != [Slot(None, place) for place in before]:
                    slots |= filled
            for entry, records in self._writer.fill(base.manifest, base.manifest.weights, list(slots), shards, make):
                entries.append(entry)
                written |= {
                    owner: {record: slots[record] for record in own} for owner, own in by_reference(records).items()
                }
            for record, message in failures.items():
                if (name := slots[record].file) is None:
                    raise InputError(message)
                self.failures[name] = message
            # A reference with a file that failed is tried again without it.
            plan, shards = {record.id: plan[record.id] for record in failures}, 1
        return entries, written

    def successor(
        self,
        base: Snapshot,
        action: str,
        plan: Plan,
        *,
        shards: int = 1,
        remove: Collection[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> Manifest | None:
        """`base` as in `plan` and without `remove`, or None if that and the metadata change nothing.

        A reference keeps its metadata, and passes it on to one that was `renamed` from it.
        """
        store, manifest, renamed = base.store, base.manifest, renamed or {}
        corrections = self._corrections(() if self._metadata is None else base.ids(), manifest.columns)
        files = self._scaled([slot.file for own in plan.values() for slot in own if slot.file], corrections.facts)
        if files and self._progress:
            self._progress(0, len(files))
        self.digests(files)
        self._repeated = {}
        entries, written = self._write(base, plan, shards)
        places = base.find({*written, *remove, *renamed.values()})
        old = sorted(written.keys() & places.keys())
        manifest = without(manifest, (places[name] for name in (*old, *remove)))
        manifest = manifest.with_shards((*manifest.shards, *entries))

        facts = dict(corrections.facts)
        for name in written:
            if place := places.get(renamed.get(name, name)):
                facts[name] = {**base.metadata(place), **facts.get(name, {})}
        manifest, changed = corrected(Snapshot(store, manifest, base), facts, corrections.columns)
        added = [slot.file for own in written.values() for slot in own.values() if slot.file]
        kept = {slot.stored for name in old for slot in written[name].values()}
        detached = [base.record(own) for name in old for own in base.impressions(places[name]) if own not in kept]
        self._report = report = BuildReport(
            len(added),
            replaced=tuple(name for name in old if any(slot.file and slot.stored for slot in written[name].values())),
            removed=tuple(remove),
            extended=tuple(name for name in old if any(not slot.stored for slot in written[name].values())),
            detached=tuple(f"{record.source} from {record.id}" for record in detached),
            repeated=tuple(self._repeated.values()),
            corrected=tuple(sorted({*changed} - {*written})),
            unmatched=corrections.unmatched,
            scales=dict(Counter(str(self._scales[name]) for name in added).most_common()),
        )
        news = {
            "added": sorted(written.keys() - places.keys()),
            "added to": report.extended,
            "replaced": report.replaced,
            "detached from": list(by_reference(detached)),
            "removed": remove,
            "corrected": report.corrected,
        }
        detail = "; ".join(f"{verb} {some(names)}" for verb, names in news.items() if names)
        return manifest.successor(action, detail) if detail else None

    def require_a_picture(self) -> None:
        if self.failures and not self._report.added and not self._repeated:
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
