"""Check every file of every kept version against its checksum."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from outsole.engine.errors import StoreError
from outsole.index_builder.folders import Progress, StrPath
from outsole.index_builder.groups import SEAL, Group
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.store import Item, Result, Store, open_store
from outsole.index_builder.versions import (
    PENDING,
    RECEIPT,
    as_published,
    listing,
    newest_number,
    read_receipt,
    read_sealed,
)


@dataclass(frozen=True)
class VerifyReport:
    versions: int
    files: int
    problems: tuple[str, ...]  #: a message for each file that is missing or damaged


def _verify(store: Store, newest: int, progress: Progress | None) -> VerifyReport:
    problems: list[str] = []

    def checked(read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results of those that can be read."""

        def attempt(item: Item) -> list[Result]:
            try:
                return [read(item)]
            except StoreError as error:
                problems.append(str(error))
                return []

        return [result for own in store.each(attempt, items) for result in own]

    listed = set(listing(store))
    pending = {number for number, kind in listed if kind.startswith(PENDING) and (number, RECEIPT) not in listed}
    checked(lambda number: read_sealed(store, number, RECEIPT), set(range(1, newest + 1)) - pending)
    # From the newest down, since each says how far back the kept ones go, and what was purged from them.
    manifests: list[Manifest] = []
    for number in range(newest, 0, -1):
        if manifests and number < manifests[0].oldest:
            break
        for manifest in checked(lambda number: as_published(store, number), [number]):
            for purge in (later for later in reversed(manifests) if later.erasures):
                manifest = manifest.erased(purge.erasures)
            manifests.append(manifest)
        if not manifests:
            break  # Without the newest, there is no telling which files should be there.

    named = {file for manifest in manifests for file in manifest.files()}
    seals = {file for file in named if file.name.endswith(SEAL)}
    groups = checked(lambda file: Group(store, file).files.values(), seals)
    files = sorted(named - seals | {file for group in groups for file in group})
    for start in range(0, len(files), 32):
        checked(lambda file: len(store.read(file)), files[start : start + 32])
        if progress:
            progress(min(start + 32, len(files)), len(files))
    return VerifyReport(len(manifests), newest + len(manifests) + len(seals) + len(files), tuple(sorted(set(problems))))


def verify_index(index: StrPath, *, progress: Progress | None = None) -> VerifyReport:
    """Damage does not raise: check the report's `problems`."""
    store = open_store(index)
    while True:
        newest = newest_number(store)
        report = _verify(store, newest, progress)
        # What a prune or purge has deleted meanwhile is not lost.
        later = range(newest + 1, newest_number(store) + 1)
        if not report.problems or not any(read_receipt(store, n).action in ("prune", "purge") for n in later):
            return report
