"""Publishing and reading versions. Creating the next numbered manifest publishes one in a single step.

A receipt follows each manifest and outlives it. It tells a lost manifest from one that never was, and is the history.
A `pending` file spans the two writes, and so tells a lost receipt from a crash between them.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from secrets import token_hex
from typing import Any

from outsole.engine.errors import InputError, StoreError
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.store import Store, open_store

FORMAT_VERSION = 1
MANIFEST, RECEIPT, PENDING = "json", "published", "pending"


@dataclass(frozen=True)
class Version:
    version: int
    created: str  #: in UTC
    software: str
    model: str
    references: int  #: when it was published
    action: str
    detail: str
    pruned: bool = False


@cache
def release() -> str:
    from importlib.metadata import version

    return version("outsole")


def path(version: int, kind: str) -> str:
    return f"manifests/{version:08d}.{kind}"


def listing(store: Store) -> list[tuple[int, str]]:
    """The version and kind of each file among the manifests."""
    names = (re.fullmatch(r"(\d{8})\.(.+)", name) for name in store.names("manifests"))
    return [(int(name[1]), name[2]) for name in names if name]


def _sealed(body: dict[str, Any]) -> bytes:
    text = json.dumps(body, sort_keys=True)
    return f'{{"sha256": "{sha256(text.encode()).hexdigest()}", "body": {text}}}'.encode()


def read_sealed(store: Store, number: int, kind: str) -> bytes:
    if (data := store.peek(path(number, kind))) is None:
        raise store.damaged(path(number, kind), "is missing")
    with suppress(ValueError, KeyError, TypeError):
        if _sealed(json.loads(data)["body"]) == data:
            return data
    raise store.damaged(path(number, kind), "does not match its checksum")


def _manifest_bytes(manifest: Manifest) -> bytes:
    return _sealed({"format": FORMAT_VERSION, **manifest.stored()})


def receipt(manifest: Manifest) -> bytes:
    facts = ("version", "created", "software", "model", "references", "action", "detail")
    digest = sha256(_manifest_bytes(manifest)).hexdigest()
    return _sealed({"manifest": digest, "facts": {name: getattr(manifest, name) for name in facts}})


def publish(store: Store, manifest: Manifest) -> Manifest:
    """Raises FileExistsError if another writer has published that version."""
    manifest = replace(manifest, created=datetime.now(UTC).isoformat(timespec="seconds"), software=release())
    number = manifest.version
    pending = store.create(path(number, f"{PENDING}-{token_hex(4)}"), b"pending\n").name
    try:
        store.create(path(number, MANIFEST), _manifest_bytes(manifest))
        if store.peek(path(number, RECEIPT)) not in (None, receipt(manifest)):
            # While we worked, others published this version and pruned it again.
            store.delete(path(number, MANIFEST))
            raise FileExistsError(number)
    except FileExistsError:
        store.delete(pending)
        raise
    with suppress(StoreError):  # The version stands even if the disk is full now.
        store.create(path(number, RECEIPT), receipt(manifest))
        store.delete(pending)
    return manifest


def last_number(files: Iterable[tuple[int, str]]) -> int:
    """The newest version in a listing, or 0."""
    return max((number for number, kind in files if kind in (MANIFEST, RECEIPT)), default=0)


def newest_number(store: Store) -> int:
    if number := last_number(listing(store)):
        return number
    if not store.names(""):
        raise StoreError(
            f"{store.location}: there is no such index. Check the path, or make one with `outsole index build`."
        )
    raise StoreError(
        f"{store.location} is not an index, or its build did not finish: it has no manifest. "
        "Check the path, or run `outsole index build` again to resume."
    )


def as_published(store: Store, number: int) -> Manifest:
    body = json.loads(read_sealed(store, number, MANIFEST))["body"]
    if (index_format := body.pop("format")) > FORMAT_VERSION:
        raise StoreError(
            f"{store.location} has format {index_format}, but this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade outsole to open it."
        )
    if body["version"] != number:
        raise store.damaged(path(number, MANIFEST), "is the manifest of another version")
    return Manifest.parse(body)


def read_manifest(store: Store) -> Manifest:
    """The newest version. If that is lost or damaged, this fails rather than fall back to an older one."""
    number = newest_number(store)
    try:
        return as_published(store, number)
    except StoreError:
        if newest_number(store) == number:
            raise
    return read_manifest(store)


class Newest:
    """Follows the newest version, at the cost of three small reads while it stays the same. Safe for many threads."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: tuple[Manifest, bytes | None] | None = None

    def __call__(self) -> Manifest:
        """The same object, until another version is the newest."""
        known, store = self._known, self._store
        if known and known[1]:
            number = known[0].version
            names = path(number, RECEIPT), path(number + 1, MANIFEST), path(number + 1, RECEIPT)
            if store.each(store.peek, names) == [known[1], None, None]:
                return known[0]
        manifest = read_manifest(store)
        if known and manifest == known[0]:
            manifest = known[0]
        # An index that is restored or built anew may reach the same number, but not the same receipt.
        own = receipt(manifest)
        self._known = manifest, own if store.peek(path(manifest.version, RECEIPT)) == own else None
        return manifest


def read_versions(store: Store, newest: Manifest, numbers: Iterable[int]) -> list[Manifest]:
    """Those versions as they are now: without what has been purged since."""
    numbers = list(numbers)
    for number in numbers:
        if not newest.oldest <= number <= newest.version:
            cause = "has been pruned" if 0 < number < newest.oldest else "does not exist"
            raise InputError(
                f"Version {number} of {store.location} {cause}. Choose from {newest.oldest} to {newest.version}."
            )
    later = [number for number in newest.purges if number > min(numbers)]
    needed = list({*numbers, *later} - {newest.version})
    manifests = dict(zip(needed, store.each(lambda number: as_published(store, number), needed), strict=True))
    manifests[newest.version] = newest
    for purge in later:
        for number in numbers:
            if number < purge:
                manifests[number] = manifests[number].erased(manifests[purge].erasures)
    return [manifests[number] for number in numbers]


def kept_versions(store: Store, newest: Manifest) -> list[Manifest]:
    return read_versions(store, newest, range(newest.oldest, newest.version + 1))


def receipt_of(store: Store, number: int) -> bytes:
    """The manifest stands in for a receipt that was not written yet."""
    unwritten = store.peek(path(number, RECEIPT)) is None and store.peek(path(number, MANIFEST))
    return receipt(as_published(store, number)) if unwritten else read_sealed(store, number, RECEIPT)


def read_receipt(store: Store, number: int) -> Version:
    return Version(**json.loads(receipt_of(store, number))["body"]["facts"])


def index_history(index: StrPath) -> list[Version]:
    """Every version that there has been, oldest first."""
    store = open_store(index)
    newest = read_manifest(store)
    receipts = store.each(lambda number: read_receipt(store, number), range(1, newest.version + 1))
    return [replace(entry, pruned=entry.version < newest.oldest) for entry in receipts]
