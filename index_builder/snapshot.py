"""One version of an index, open for reading. Its parts load on first use, and many threads may share it."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import Model
from outsole.engine.errors import InputError
from outsole.index_builder.catalogue import Record
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import Manifest
from outsole.index_builder.metadata import Table
from outsole.index_builder.presets import read_model
from outsole.index_builder.shard import Shard, id_array
from outsole.index_builder.sources import canonical_ids, some
from outsole.index_builder.store import Store, Stored, open_store
from outsole.index_builder.versions import read_manifest, read_versions


class Place(NamedTuple):
    shard: int  #: its position in the manifest
    row: int


class Snapshot:
    """What `previous` has loaded of this version is not read again."""

    def __init__(self, store: Store, manifest: Manifest, previous: "Snapshot | None" = None) -> None:
        self.store, self.manifest, self.references = store, manifest, manifest.references
        self._shards: dict[Stored, Shard] = {}
        self._tables: dict[Stored, Table] = {}
        if previous:
            files = manifest.files()
            self._shards = {file: previous._shards[file] for file in files if file in previous._shards}
            self._tables = {file: previous._tables[file] for file in files if file in previous._tables}

    @classmethod
    def open(cls, index: StrPath, version: int | None = None) -> "Snapshot":
        store = open_store(index)
        newest = read_manifest(store)
        return cls(store, newest if version is None else read_versions(store, newest, [version])[0])

    @cached_property
    def model(self) -> Model:
        return read_model(self.store, self.manifest.weights)

    @cached_property
    def live(self) -> list[Array]:
        """For each shard, whether each row is the first of a reference that has not been removed."""
        masks = [np.ones(entry.rows, bool) for entry in self.manifest.shards]
        for mask, entry in zip(masks, self.manifest.shards, strict=True):
            mask[[*entry.removed, *entry.further]] = False
        return masks

    def shard(self, position: int) -> Shard:
        group = self.manifest.shards[position].group
        if group not in self._shards:
            self._shards[group] = Shard(self.store, group)
        return self._shards[group]

    def table(self, position: int) -> Table:
        entry = self.manifest.shards[position]
        file = entry.metadata or entry.group
        if file not in self._tables:
            self._tables[file] = Table(self.store, entry.metadata, entry.rows)
        return self._tables[file]

    def shards(self) -> list[Shard]:
        return self.store.each(self.shard, range(len(self.manifest.shards)))

    def tables(self) -> list[Table]:
        return self.store.each(self.table, range(len(self.manifest.shards)))

    def ids(self) -> list[str]:
        pairs = zip(self.shards(), self.live, strict=True)
        return sorted(name.decode() for shard, live in pairs for name in shard.ids[live].tolist())

    def find(self, ids: Collection[str]) -> dict[str, Place]:
        """Those of `ids` that this version has, each with the place of its first impression."""
        wanted, places = np.sort(id_array(ids)), {}
        for position, shard in enumerate(self.shards() if ids else ()):
            nearest = wanted[np.searchsorted(wanted, shard.ids).clip(max=len(wanted) - 1)]
            for row in np.flatnonzero((nearest == shard.ids) & self.live[position]).tolist():
                places[shard.ids[row].decode()] = Place(position, row)
        return places

    def require(self, ids: Iterable[str]) -> dict[str, Place]:
        names = canonical_ids(ids)
        places = self.find(names)
        if absent := [f"'{name}'" for name in names if name not in places]:
            raise InputError(f"{self.store.location} has no reference {some(absent)}. Check the id.")
        return places

    def place(self, name: str) -> Place:
        (place,) = self.require([name]).values()
        return place

    def first(self, place: Place) -> Place:
        """Of the reference that has an impression there."""
        row = place.row
        while row in self.manifest.shards[place.shard].further:
            row -= 1
        return place._replace(row=row)

    def impressions(self, first: Place) -> list[Place]:
        return [Place(first.shard, row) for row in self.manifest.shards[first.shard].impressions(first.row)]

    def impression(self, name: str, number: int) -> Place:
        """Counted from 1."""
        if not 0 < number <= len(places := self.impressions(self.place(name))):
            raise InputError(f"'{name}' has no impression {number}. Choose from 1 to {len(places)}.")
        return places[number - 1]

    def picture(self, place: Place) -> Array:
        """(H, W) uint8 at the working resolution."""
        return self.shard(place.shard).pictures.read([place.row])[0]

    def record(self, place: Place) -> Record:
        return self.shard(place.shard).records()[place.row]

    def metadata(self, place: Place) -> dict[str, str]:
        """Of a reference's first place, with every column of the index."""
        return dict.fromkeys(self.manifest.columns, "") | self.table(place.shard).row(place.row)

    def records(self, positions: Iterable[int] | None = None) -> Iterator[tuple[Record, Place]]:
        """Of the impressions in those shards, or in all. A reference's are together, and in order."""
        positions = list(range(len(self.manifest.shards)) if positions is None else positions)
        for position, records in zip(
            positions, self.store.each(lambda position: self.shard(position).records(), positions), strict=True
        ):
            removed = set(self.manifest.shards[position].removed)
            yield from ((record, Place(position, row)) for row, record in enumerate(records) if row not in removed)
