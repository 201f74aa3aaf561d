"""Keep an index in step with a folder."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from outsole.engine.errors import InputError
from outsole.index_builder.catalogue import Record
from outsole.index_builder.corrections import Metadata
from outsole.index_builder.encoding import Encoder, encode_here
from outsole.index_builder.enrolment import BuildReport, Enrolment, Slot, refusal
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.kinds import IMPRESSION
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.scale import GivenScale
from outsole.index_builder.snapshot import Place, Snapshot
from outsole.index_builder.sources import folder_id, id_of, spelling
from outsole.index_builder.store import open_store
from outsole.index_builder.writing import update


class _Impression(NamedTuple):
    record: Record
    place: Place
    file: str | None  #: the one of the gallery that it follows


def _impressions(base: Snapshot, folder: Path) -> dict[str, list[_Impression]]:
    """Each follows its file, unless that made a reference of its own by way of another folder."""
    stored: dict[str, list[_Impression]] = defaultdict(list)
    for record, place in base.records():
        source = Path(record.source)
        file = id_of(source.relative_to(folder)) if folder in source.parents else None
        elsewhere = record.id not in (file, file and folder_id(file)) and PurePosixPath(record.id).name == id_of(
            Path(source.name)
        )
        if elsewhere and record.id not in stored:
            file = None
        stored[record.id].append(_Impression(record, place, file))
    return dict(stored)


def _new_files(
    enrolment: Enrolment, stored: dict[str, list[_Impression]], digests: dict[str, str]
) -> dict[str, list[str]]:
    """Those that no impression follows, by their reference's id."""
    followed = [(own.file, owner) for owner, impressions in stored.items() for own in impressions if own.file]
    folders = {owner for file, owner in followed if owner == folder_id(file) != file}
    new = defaultdict(list)
    for file in sorted(digests.keys() - dict(followed).keys()):
        owner = folder_id(file) if folder_id(file) in folders else enrolment.owners[file]
        if owner not in stored or owner in folders:
            new[owner].append(file)
        elif all(own.record.sha256 != digests[file] for own in stored[owner]):
            enrolment.failures[file] = (
                f"{enrolment.files[file]}: the index has another picture as '{owner}', from "
                f"{stored[owner][0].record.source}. Rename the file, or give it to `index add` with --replace or --to."
            )
    return new


def sync_index(
    index: StrPath,
    gallery: StrPath,
    scale: GivenScale = None,
    *,
    kind: str = IMPRESSION,
    delete: bool = False,
    by_folder: bool = False,
    metadata: Metadata | None = None,
    progress: Progress | None = None,
    encoder: Encoder = encode_here,
) -> BuildReport:
    """Add the gallery's new pictures, and replace those whose content has changed.

    With `delete`, also detach the impressions that came from this folder and whose files are gone, and remove the
    references that are left with none. A folder that is a reference already stays one without `by_folder`.
    """
    if Path(gallery).is_file():
        raise InputError(f"{gallery} is a file, but a sync follows a folder. Add a file with `outsole index add`.")
    store, folder = open_store(index), Path(spelling(str(Path(gallery).resolve())))
    enrolment = Enrolment(store, [Path(gallery)], scale, kind, metadata, encoder, progress, by_folder=by_folder)
    if delete and (lost := [path for path in enrolment.ignored if not path.exists()]):
        raise InputError(f"{lost[0]} is a link that leads nowhere, perhaps to pictures. Repair or delete it first.")
    missing: list[str] = []

    def change(base: Snapshot) -> Manifest | None:
        if not (digests := enrolment.digests(enrolment.files)):
            raise refusal("No picture could be used.", enrolment.failures.values())
        stored = _impressions(base, folder)
        new = _new_files(enrolment, stored, digests)

        def is_gone(own: _Impression) -> bool:
            return own.file is not None and own.file not in enrolment.files

        def slot(own: _Impression) -> Slot:
            changed = own.file in digests and digests[own.file] != own.record.sha256
            return Slot(own.file if changed else None, own.place)

        missing[:] = sorted(owner for owner, impressions in stored.items() if any(map(is_gone, impressions)))
        former = {stored[owner][0].record.sha256: owner for owner in missing if is_gone(stored[owner][0])}
        renamed = {owner: old for owner in new if owner not in stored and (old := former.get(digests[new[owner][0]]))}
        plan = {
            owner: [slot(own) for own in impressions if not (delete and is_gone(own))]
            for owner, impressions in stored.items()
        }
        for owner, files in new.items():
            inherited = [slot(own) for own in stored[renamed[owner]] if not is_gone(own)] if owner in renamed else []
            plan[owner] = [*plan.get(owner, ()), *map(Slot, files), *inherited]
        remove = [
            owner
            for owner in missing
            if delete and (not plan[owner] or (owner in renamed.values() and owner not in new))
        ]
        for owner in remove:
            del plan[owner]
        return enrolment.successor(base, "sync", plan, remove=remove, renamed=renamed)

    report = enrolment.report(update(store, change))
    return replace(report, missing=() if delete else tuple(missing))
