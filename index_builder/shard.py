"""A shard: up to a thousand impressions, written once. Those of one reference follow each other in one shard."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.geometry import PX_PER_CM
from outsole.engine.scan import Codes
from outsole.index_builder.catalogue import Record, from_parquet, to_parquet
from outsole.index_builder.groups import Group, Rows, write_group, zarr_files
from outsole.index_builder.manifest import ShardEntry
from outsole.index_builder.store import Store, Stored

CATALOGUE = "catalogue.parquet"
CODES = "codes_"
#: For each row, where its structure lies.
LAYOUT_BYTES = 32


class Contents(NamedTuple):
    """Impressions on their way into a shard."""

    records: list[Record]
    codes: Codes
    structures: list[Array]
    pictures: list[Array]  #: (H, W) uint8 at the working resolution

    @classmethod
    def join(cls, pieces: list["Contents"]) -> "Contents":
        return cls(
            [record for piece in pieces for record in piece.records],
            Codes.join([piece.codes for piece in pieces]),
            [structure for piece in pieces for structure in piece.structures],
            [picture for piece in pieces for picture in piece.pictures],
        )


def id_array(ids: Iterable[str]) -> Array:
    """Ids as UTF-8 of one width, which sorts as the texts do."""
    return np.array([name.encode(errors="backslashreplace") for name in ids], np.bytes_)


def further_rows(ids: Array) -> tuple[int, ...]:
    return tuple((np.flatnonzero(ids[1:] == ids[:-1]) + 1).tolist())


def resident_arrays(ids: Sequence[str], codes: Codes) -> dict[str, Array]:
    """What a holder keeps in memory."""
    return {"ids": id_array(ids).view(np.uint8).reshape(len(ids), -1)} | {
        CODES + name: array for name, array in vars(codes).items()
    }


def write_shard(store: Store, folder: str, weights: Stored, contents: Contents) -> ShardEntry:
    records, codes, structures, pictures = contents
    arrays = resident_arrays([record.id for record in records], codes)
    files = zarr_files(arrays, {"structures": structures, "pictures": pictures})
    files[CATALOGUE] = to_parquet(records, np.array([picture.shape for picture in pictures]) / PX_PER_CM)
    memory_bytes = sum(array.nbytes for array in arrays.values()) + LAYOUT_BYTES * len(records)
    attributes = {"model": weights.sha256, "memory_bytes": memory_bytes}
    further = further_rows(id_array(record.id for record in records))
    return ShardEntry(write_group(store, folder, attributes, files), len(records), memory_bytes, further=further)


class Shard:
    """Holds the ids, and reads the rest on demand."""

    def __init__(self, store: Store, sealed: Stored) -> None:
        self.group = Group(store, sealed)
        letters = self.group.array("ids")
        self.ids: Array = letters.view(f"S{letters.shape[1]}").ravel()
        self.structures, self.pictures = Rows(self.group, "structures"), Rows(self.group, "pictures")
        self._records: list[Record] | None = None

    def codes(self) -> Codes:
        """Read-only. Not kept here, so that a holder who joins them does not have them twice."""
        return Codes(**self.group.arrays(CODES))

    def records(self) -> list[Record]:
        if self._records is None:
            self._records = from_parquet(self.group.store.read(self.group.files[CATALOGUE]))
        return self._records

    def contents(self, rows: Sequence[int]) -> Contents:
        records, codes = [self.records()[row] for row in rows], self.codes().take(np.array(rows))
        return Contents(records, codes, self.structures.read(rows), self.pictures.read(rows))
