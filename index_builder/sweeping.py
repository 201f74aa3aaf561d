"""Deleting files safely, with no lock and no clock.

Each file's name holds the version from which its writer began. A prune or purge first publishes a version that says
`swept`. No file begun before that can be published afterwards, so those that no kept version names can go.
"""

import re
from secrets import token_hex

from outsole.index_builder.groups import folder_of
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.sources import is_litter
from outsole.index_builder.store import Store
from outsole.index_builder.versions import (
    MANIFEST,
    PENDING,
    RECEIPT,
    as_published,
    kept_versions,
    listing,
    path,
    read_manifest,
    receipt,
)

FOLDERS = ("models", "shards", "metadata")


def new_name(folder: str, base: Manifest | None) -> str:
    return f"{folder}/{base.version if base else 0}-{token_hex(6)}"


def begun_at(name: str) -> int:
    """The version in a name that `new_name` gave, or -1 for a stranger's."""
    ours = re.fullmatch(r"(\d+)-[0-9a-f]{12}(\.json(\.\w+\.partial)?)?", name)
    return int(ours[1]) if ours else -1


def contents(store: Store) -> list[str]:
    """The names of the groups and tables, and of whatever else lies among or beside them."""
    beside = [name for name in store.names("") if name not in (*FOLDERS, "manifests")]
    names = [*beside, *(name for folder in FOLDERS for name in store.names(folder))]
    return [name for name in names if not is_litter(name)]


def unnamed(store: Store, kept: list[Manifest], before: int) -> list[str]:
    """Our groups and tables that were begun before that version, and that none of `kept` names."""
    named = {folder_of(file) for manifest in kept for file in manifest.files()}
    ours = (f"{folder}/{name}" for folder in FOLDERS for name in store.names(folder) if 0 <= begun_at(name) < before)
    return sorted(set(ours) - named)


def sweep(store: Store) -> int:
    """Delete all that the last prune or purge gave up. Returns the number of groups and tables."""
    newest = read_manifest(store)
    doomed = unnamed(store, kept_versions(store, newest), newest.swept)
    store.each(store.delete, doomed)

    files = set(listing(store))
    for number, kind in sorted(files):
        if kind == MANIFEST and number <= newest.version and (number, RECEIPT) not in files:
            store.create(path(number, RECEIPT), receipt(as_published(store, number)))
    spent = [
        path(number, kind)
        for number, kind in files
        if (kind == MANIFEST and number < newest.oldest)
        or (number < newest.swept and (kind.startswith(PENDING) or kind.endswith(".partial")))
    ]
    store.each(store.delete, spent)
    return len(doomed)
