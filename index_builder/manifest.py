"""Numbered manifests. Creating the next one publishes a version of the index in one step."""

import json
import re
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Any

from outsole.engine.errors import StoreError
from outsole.index_builder.store import Checksum, Files, Store

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ShardEntry:
    name: str
    rows: int
    files: Files
    removed: tuple[int, ...] = ()  #: rows that no search sees


@dataclass(frozen=True)
class Manifest:
    version: int
    created: str
    software: str
    model: str
    model_files: Files
    shards: tuple[ShardEntry, ...]

    @property
    def references(self) -> int:
        return sum(shard.rows - len(shard.removed) for shard in self.shards)


def _path(version: int, suffix: str) -> str:
    return f"manifests/{version:08d}.{suffix}"


def _digest(body: Any) -> str:
    return sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _files(stored: dict[str, list[Any]]) -> Files:
    return {name: Checksum(*checksum) for name, checksum in stored.items()}


def publish(store: Store, manifest: Manifest) -> None:
    """The marker that follows the manifest tells a lost manifest from one that never was."""
    body = {"format": FORMAT_VERSION, **asdict(manifest)}
    try:
        store.create(_path(manifest.version, "json"), json.dumps({"sha256": _digest(body), "body": body}).encode())
    except FileExistsError:
        raise StoreError(
            f"{store.root} was changed by someone else meanwhile, so nothing was added. Run the command again."
        ) from None
    store.create(_path(manifest.version, "published"), b"published\n")


def read_manifest(store: Store) -> Manifest:
    """The newest version. If that is lost or damaged, this fails rather than fall back to an older one."""
    names = (re.fullmatch(r"manifests/(\d{8})\.(json|published)", name) for name in store.names("manifests"))
    versions = [int(name[1]) for name in names if name]
    if not versions:
        raise StoreError(
            f"{store.root} is not an index, or its build did not finish: it has no manifest. "
            "Check the path, or make one with `outsole index build`."
        )
    name = _path(max(versions), "json")
    try:
        stored = json.loads(store.read(name))
        body = stored["body"]
        intact = stored["sha256"] == _digest(body)
    except (ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise store.damaged(name, "does not match its checksum")
    if (index_format := body.pop("format")) > FORMAT_VERSION:
        raise StoreError(
            f"{store.root} has format {index_format}, but this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade outsole to open it."
        )
    shards = tuple(ShardEntry(s["name"], s["rows"], _files(s["files"]), tuple(s["removed"])) for s in body["shards"])
    return Manifest(**body | {"model_files": _files(body["model_files"]), "shards": shards})
