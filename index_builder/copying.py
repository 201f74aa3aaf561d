"""Copy an index that is in use, between folders and S3: for backups, restores and moves."""

from outsole.engine.errors import InputError
from outsole.index_builder import versions
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.groups import SEAL, Group
from outsole.index_builder.store import Store, Stored, open_store, side_by_side
from outsole.index_builder.sweeping import begun_at, contents, sweep
from outsole.index_builder.versions import MANIFEST, RECEIPT, receipt_of


def _copy(source: Store, target: Store, file: Stored) -> None:
    """A table, or a group with its seal last."""
    try:
        if target.peek(file.name) is None:
            members = Group(source, file).files.values() if file.name.endswith(SEAL) else ()
            side_by_side(lambda member: target.create(member.name, source.read(member)), members)
            target.create(file.name, source.read(file))
    except FileExistsError as error:
        raise target.damaged(str(error), "differs from its original") from None


def copy_index(index: StrPath, target: StrPath, *, progress: Progress | None = None) -> int:
    """Make `target` a copy of every kept version, and return the newest one's number.

    An earlier copy gets only what it lacks, and loses what has been pruned or purged since.
    """
    source, copy = open_store(index), open_store(target)
    newest, present = versions.read_manifest(source), set(versions.listing(copy))
    kept = range(newest.oldest, newest.version + 1)

    if last := versions.last_number(present):
        related = last <= newest.version and receipt_of(copy, last) == receipt_of(source, last)
    else:
        related = all(begun_at(name) >= 0 for name in contents(copy))
    if not related:
        raise InputError(
            f"{copy.location} is neither empty nor an earlier copy of {source.location}, and nothing is overwritten. "
            "Choose a new place."
        )
    files = sorted({file for manifest in versions.kept_versions(source, newest) for file in manifest.files()})
    for done, file in enumerate(files, 1):
        _copy(source, copy, file)
        if progress:
            progress(done, len(files))
    # The newest first: an older one may name files that a purge has replaced.
    for number in range(newest.version, 0, -1):
        if number in kept and (number, MANIFEST) not in present:
            copy.create(versions.path(number, MANIFEST), versions.read_sealed(source, number, MANIFEST))
        if (number, RECEIPT) not in present:
            copy.create(versions.path(number, RECEIPT), receipt_of(source, number))
    sweep(copy)
    return newest.version
