"""How writers share an index without a lock.

A writer prepares its files from the newest version and tries to publish the next. If another was quicker, it starts
again from that one's version, and takes over the shards that it had finished: just as it does after an interruption.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from outsole.engine.errors import StoreError
from outsole.index_builder.catalogue import Record, by_reference
from outsole.index_builder.groups import SEAL
from outsole.index_builder.manifest import Manifest, ShardEntry, shard_name
from outsole.index_builder.shard import Contents, Shard, further_rows, write_shard
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.store import Store, Stored
from outsole.index_builder.sweeping import begun_at, new_name, sweep
from outsole.index_builder.versions import as_published, publish, read_manifest

MAX_SHARD_ROWS = 1024

#: Each reference's impressions, by id.
Wanted = dict[str, list[Record]]
#: Yields what each batch of records holds. It may leave references out.
Maker = Callable[[list[list[Record]]], Iterable[Contents]]


def update(store: Store, change: Callable[[Snapshot], Manifest | None]) -> Manifest:
    """Publish what `change` makes of the newest version, if anything. Returns the version that then stands."""
    base = Snapshot(store, read_manifest(store))
    while True:
        try:
            successor = change(base)
            return publish(store, successor) if successor else base.manifest
        except FileExistsError:
            pass
        except StoreError:
            # A prune may have deleted what we were reading or writing.
            if read_manifest(store).swept == base.manifest.swept:
                raise
        swept, base = base.manifest.swept, Snapshot(store, read_manifest(store), base)
        if base.manifest.swept != swept:
            sweep(store)  # What we wrote may be a copy of what has just been purged.


def shard_count(references: int, rows: int, least: int) -> int:
    return min(references, max(least, -(-rows // MAX_SHARD_ROWS)))


def _among(held: list[Record], wanted: Wanted) -> bool:
    return all(wanted.get(name) == own for name, own in by_reference(held).items())


class ShardWriter:
    """Writes one command's shards, through all of its attempts."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._finished: dict[str, tuple[str, ShardEntry, list[Record]]] = {}
        #: How many rows were taken over from an earlier run.
        self.resumed = 0

    def _examine(self, name: str, base: Manifest, weights: Stored, wanted: Wanted, ids: set[bytes]) -> None:
        """Remember a shard if it holds only what we would write, was never published, and is whole."""
        store, file = self._store, f"shards/{name}/{SEAL}"
        with suppress(StoreError, ValueError, KeyError, TypeError):
            sealed = Stored.of(file, store.peek(file) or b"")
            shard = Shard(store, sealed)
            attributes = shard.group.attributes
            since = (as_published(store, number) for number in range(begun_at(name) + 1, base.version))
            if (
                attributes["model"] == weights.sha256
                and ids.issuperset(shard.ids.tolist())
                and not any(sealed in manifest.files() for manifest in since)
                and _among(shard.records(), wanted)
            ):
                for own in shard.group.files.values():
                    store.read(own)
                entry = ShardEntry(sealed, len(shard.ids), attributes["memory_bytes"], further=further_rows(shard.ids))
                self._finished[name] = weights.sha256, entry, shard.records()

    def fill(
        self, base: Manifest, weights: Stored, records: list[Record], shards: int, make: Maker
    ) -> Iterator[tuple[ShardEntry, list[Record]]]:
        """At least `shards` shards of even size that hold `records`, with those of each. No reference is split."""
        store, wanted = self._store, by_reference(records)
        published = {shard_name(entry.group) for entry in base.shards}
        names = store.names("shards") if records else []
        names = [name for name in sorted(names) if begun_at(name) >= base.swept and name not in published]
        ids, own = {record.id.encode() for record in records}, set(self._finished)
        store.each(lambda name: self._examine(name, base, weights, wanted, ids), set(names) - own)
        for name in names:
            if name in self._finished:
                model, entry, held = self._finished[name]
                if model == weights.sha256 and _among(held, wanted):
                    for record in held:
                        wanted.pop(record.id, None)
                    shards -= 1
                    self.resumed += 0 if name in own else len(held)
                    yield entry, held

        rows, batches, done = sum(map(len, wanted.values())), list[list[Record]](), 0
        count = shard_count(len(wanted), rows, shards)
        for left, impressions in zip(range(len(wanted), 0, -1), wanted.values(), strict=True):
            if done * count >= rows * len(batches) or left <= count - len(batches):
                batches.append([])
            batches[-1] += impressions
            done += len(impressions)
        for contents in make(batches):
            entry = write_shard(store, new_name("shards", base), weights, contents)
            self._finished[shard_name(entry.group)] = weights.sha256, entry, contents.records
            yield entry, contents.records
            del contents  # or two shards' pictures would be in memory at once
