"""What one version of an index consists of."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from outsole.index_builder.store import Stored


class ShardEntry(NamedTuple):
    group: Stored
    rows: int
    memory_bytes: int  #: what a holder keeps of it
    removed: tuple[int, ...] = ()  #: rows that no search sees
    metadata: Stored | None = None
    further: tuple[int, ...] = ()  #: rows that are further impressions of the reference before them

    @classmethod
    def parse(cls, fields: list[Any]) -> "ShardEntry":
        group, rows, memory_bytes, removed, metadata, *further = fields
        return cls(Stored(*group), rows, memory_bytes, tuple(removed), metadata and Stored(*metadata), tuple(*further))

    def stored(self) -> tuple[Any, ...]:
        return self if self.further else self[:-1]

    @property
    def references(self) -> int:
        return self.rows - len({*self.removed, *self.further})

    def impressions(self, first: int) -> range:
        """The rows of the reference that begins at that row."""
        at, end = bisect_left(self.further, first), first + 1
        while end in self.further[at : at + 1]:
            at, end = at + 1, end + 1
        return range(first, end)


def shard_name(group: Stored) -> str:
    return group.name.split("/")[1]


class Erasure(NamedTuple):
    """What a purge put in the place of one shard, in every version."""

    shard: str
    rows: list[int]  #: those that were erased, in order
    remainder: ShardEntry | None
    tables: dict[str, Stored | None]  #: the remainder's metadata, for each file that the shard had in some version

    @classmethod
    def parse(cls, fields: list[Any]) -> "Erasure":
        shard, rows, remainder, tables = fields
        tables = {name: table and Stored(*table) for name, table in tables.items()}
        return cls(shard, rows, remainder and ShardEntry.parse(remainder), tables)

    def apply(self, entry: ShardEntry) -> ShardEntry | None:
        removed = tuple(row - bisect_left(self.rows, row) for row in entry.removed if row not in self.rows)
        metadata = self.tables[entry.metadata.name] if entry.metadata else None
        return self.remainder._replace(removed=removed, metadata=metadata) if self.remainder else None


@dataclass(frozen=True)
class Manifest:
    model: str
    weights: Stored
    shards: tuple[ShardEntry, ...] = ()
    columns: tuple[str, ...] = ()  #: of the metadata

    version: int = 0
    created: str = ""
    software: str = ""
    action: str = "build"  #: the command that made this version
    detail: str = ""

    oldest: int = 1  #: earlier versions are pruned
    #: The last version after which files were deleted. Files that were begun before it may never be published.
    swept: int = 0
    purges: tuple[int, ...] = ()  #: the versions whose erasures apply to those before them
    erasures: tuple[Erasure, ...] = ()
    purged: int = 0  #: how many references later purges have taken from this version

    @classmethod
    def parse(cls, body: dict[str, Any]) -> "Manifest":
        fields: dict[str, Any] = {
            "weights": Stored(*body["weights"]),
            "shards": tuple(map(ShardEntry.parse, body["shards"])),
            "erasures": tuple(map(Erasure.parse, body["erasures"])),
            "columns": tuple(body["columns"]),
            "purges": tuple(body["purges"]),
        }
        return cls(**body | fields)

    def stored(self) -> dict[str, Any]:
        """What `parse` reads."""
        erasures = [own._replace(remainder=own.remainder and own.remainder.stored()) for own in self.erasures]  # type: ignore[arg-type]
        return vars(self) | {"shards": [shard.stored() for shard in self.shards], "erasures": erasures}

    @property
    def references(self) -> int:
        return sum(shard.references for shard in self.shards)

    @property
    def impressions(self) -> int:
        return sum(shard.rows - len(shard.removed) for shard in self.shards)

    def files(self) -> list[Stored]:
        """The seals of its groups, and its tables."""
        return [self.weights, *(file for shard in self.shards for file in (shard.group, shard.metadata) if file)]

    def with_shards(self, shards: Iterable[ShardEntry | None]) -> "Manifest":
        return replace(self, shards=tuple(shard for shard in shards if shard and shard.references))

    def erased(self, erasures: Iterable[Erasure]) -> "Manifest":
        by_shard = {erasure.shard: erasure for erasure in erasures}
        left = self.with_shards(
            erasure.apply(shard) if (erasure := by_shard.get(shard_name(shard.group))) else shard
            for shard in self.shards
        )
        return replace(left, purged=self.purged + self.references - left.references)

    def successor(self, action: str, detail: str, **changes: Any) -> "Manifest":
        plain = replace(self, version=self.version + 1, action=action, detail=detail, erasures=(), purged=0)
        return replace(plain, **changes)
