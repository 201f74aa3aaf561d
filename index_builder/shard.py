"""A shard: up to a thousand impressions, written once."""

from functools import cached_property
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contract import Encoding
from outsole.engine.scan import Codes
from outsole.index_builder.catalogue import Record, write_catalogue
from outsole.index_builder.groups import Rows, read_group, write_group
from outsole.index_builder.manifest import ShardEntry
from outsole.index_builder.store import Store


class Impression(NamedTuple):
    record: Record
    encoding: Encoding
    picture: Array  #: (H, W) uint8 at the working resolution


def write_shard(store: Store, impressions: list[Impression]) -> ShardEntry:
    name = uuid4().hex[:16]
    records, encodings, pictures = zip(*impressions, strict=True)
    codes = Codes.pack([encoding.codes for encoding in encodings])
    arrays = vars(codes) | {"picture_shapes": np.array([picture.shape for picture in pictures], np.int32)}
    rows = {"structures": [encoding.structure for encoding in encodings], "pictures": pictures}
    files = write_group(store, f"shards/{name}", {"ids": [record.id for record in records]}, arrays, rows)
    return ShardEntry(name, len(records), {**files, **write_catalogue(store, name, list(records))})


class Shard:
    """Holds the ids and scan codes in memory, and reads the rest on demand."""

    def __init__(self, store: Store, entry: ShardEntry) -> None:
        self._store, self.entry, self._folder = store, entry, f"shards/{entry.name}"
        attributes, self._arrays = read_group(store, self._folder, entry.files)
        self.ids: list[str] = attributes["ids"]
        self.live = np.delete(np.arange(entry.rows), list(entry.removed))
        self.structures = self._rows("structures")

    def take_codes(self) -> Codes:
        """Hand the scan codes over, so that a holder who joins them does not keep them twice."""
        return Codes(*(self._arrays.pop(name) for name in ("parts", "starts", "shapes")))

    def _rows(self, kind: str) -> Rows:
        name = f"{self._folder}/rows/{kind}/c/0"
        return Rows(self._store, name, self.entry.files[name], self._arrays[f"{kind}_bytes"])

    @cached_property
    def _pictures(self) -> Rows:
        return self._rows("pictures")

    def picture(self, row: int) -> Array:
        return self._pictures[row].reshape(self._arrays["picture_shapes"][row])
