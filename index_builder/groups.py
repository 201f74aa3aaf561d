"""Zarr groups in an index: arrays that are loaded whole, and rows that are read on demand.

A group's `zarr.json` is written last and lists its other files with their checksums, so that one checksum vouches for
all. Zarr writes the arrays, but we read them ourselves: importing it takes longer than a search.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cramjam
import google_crc32c
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.errors import StoreError
from outsole.index_builder.store import Store, Stored, side_by_side

SEAL = "zarr.json"
#: Rows start at multiples of this, so that a usual row is one read. The padding compresses away.
CHUNK_BYTES = 1 << 16
#: Zstandard's levels. A search reads thousands of structures, and at -1 they unpack three times as fast.
LEVEL, QUICK_LEVEL, QUICK_ROWS = 1, -1, "structures"
CRC_BYTES = 4
#: The CRC-32C of any bytes that end in their own.
CRC_RESIDUE = 0x48674BC7


def _chunk_starts(shapes: Array) -> Array:
    return np.r_[0, np.cumsum(-(-shapes.prod(1, np.int64) // CHUNK_BYTES))]


def _checked(store: Store, name: str, data: bytes, length: int, crc: int | None = None) -> memoryview:
    """A chunk without the CRC-32C that ends it."""
    stated = int.from_bytes(data[-CRC_BYTES:], "little")
    if len(data) != length or google_crc32c.value(data) != CRC_RESIDUE or crc not in (None, stated):
        raise store.damaged(name, "does not match its checksum")
    return memoryview(data)[:-CRC_BYTES]


def zarr_files(arrays: Mapping[str, Array], rows: Mapping[str, Sequence[Array]]) -> dict[str, bytes]:
    """A group's files. Each of the uint8 `rows` becomes `rows/NAME`, one Zarr shard, and the array `NAME_shapes`."""
    import zarr
    from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, ZstdCodec

    memory: dict[str, Any] = {}
    # Zarr leaves out a chunk that holds only the fill value, and then cannot tell it from a lost one.
    config: Any = {"write_empty_chunks": True}
    create = partial(zarr.create_group(zarr.storage.MemoryStore(memory)).create_array, config=config)
    shapes = {name: np.array([row.shape for row in pieces], np.int32) for name, pieces in rows.items()}
    for name, array in {**arrays, **{f"{name}_shapes": shapes[name] for name in rows}}.items():
        chunks, checksum = tuple(max(1, side) for side in array.shape), {"crc32c": google_crc32c.value(array.tobytes())}
        create(name, data=array, chunks=chunks, compressors=Crc32cCodec(), attributes=checksum)
    for name, pieces in rows.items():
        starts = _chunk_starts(shapes[name]) * CHUNK_BYTES
        flat = np.zeros(starts[-1], np.uint8)
        for start, row in zip(starts, pieces, strict=False):
            flat[start : start + row.size] = row.ravel()
        zstd = ZstdCodec(level=QUICK_LEVEL if name == QUICK_ROWS else LEVEL)
        sharding = ShardingCodec(chunk_shape=(CHUNK_BYTES,), codecs=(BytesCodec(), zstd, Crc32cCodec()))
        create(f"rows/{name}", data=flat, chunks=flat.shape, serializer=sharding, compressors=None)
    return {key: memory[key].to_bytes() for key in sorted(memory) if key != SEAL}


def seal(store: Store, folder: str, attributes: dict[str, Any], files: Iterable[Stored]) -> Stored:
    """Finish a group whose `files` are in place."""
    listed = {file.name.removeprefix(f"{folder}/"): file[1:] for file in files}
    node = {"zarr_format": 3, "node_type": "group", "attributes": attributes | {"files": listed}}
    return store.create(f"{folder}/{SEAL}", json.dumps(node, sort_keys=True).encode())


def write_group(store: Store, folder: str, attributes: dict[str, Any], files: Mapping[str, bytes]) -> Stored:
    try:
        written = side_by_side(lambda key: store.create(f"{folder}/{key}", files[key]), files)
        return seal(store, folder, attributes, written)
    except StoreError:
        # Half a group is of no use, and a full disk needs the room.
        with suppress(StoreError):
            store.delete(folder)
        raise


def folder_of(file: Stored) -> str:
    """A group's folder, from its seal. Any other file stands for itself."""
    return file.name.removesuffix(f"/{SEAL}")


class Group:
    def __init__(self, store: Store, sealed: Stored) -> None:
        self.store, self.attributes = store, json.loads(store.read(sealed))["attributes"]
        folder, listed = folder_of(sealed), self.attributes.pop("files")
        self.files = {key: Stored(f"{folder}/{key}", *checksum) for key, checksum in listed.items()}

    def array(self, name: str) -> Array:
        """Read-only. Its checked description holds its CRC-32C, which takes a fiftieth of the time of SHA-256."""
        node = json.loads(self.store.read(self.files[f"{name}/{SEAL}"]))
        if not math.prod(shape := node["shape"]):
            return np.empty(shape, node["data_type"])
        file = self.files[f"{name}/c" + "/0" * len(shape)]
        (data,) = self.store.read_ranges(file.name, [(0, file.size)])
        values = _checked(self.store, file.name, data, file.size, node["attributes"]["crc32c"])
        return np.frombuffer(values, node["data_type"]).reshape(shape)

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        """The arrays whose names begin with `prefix`, by the rest of their names."""
        names = (
            key.removesuffix(f"/{SEAL}") for key in self.files if key.endswith(SEAL) and not key.startswith("rows/")
        )
        return {name.removeprefix(prefix): self.array(name) for name in names if name.startswith(prefix)}


class Rows:
    """Reads rows from a Zarr shard file by byte range, at a small share of the cost of Zarr's own reader."""

    def __init__(self, group: Group, name: str) -> None:
        self._group, self._name, self._store = group, name, group.store
        self._layout: tuple[Array, Array, Array] | None = None

    @property
    def file(self) -> Stored:
        return self._group.files[f"rows/{self._name}/c/0"]

    def layout(self) -> tuple[Array, Array, Array]:
        """Each row's shape and first chunk, and each chunk's byte range. Read on first use."""
        if self._layout is None:
            shapes = self._group.array(f"{self._name}_shapes")
            starts = _chunk_starts(shapes)
            length = 16 * int(starts[-1]) + CRC_BYTES
            (index,) = self._store.read_ranges(self.file.name, [(self.file.size - length, length)])
            self._layout = (
                shapes,
                starts,
                np.frombuffer(_checked(self._store, self.file.name, index, length), "<u8").reshape(-1, 2),
            )
        return self._layout

    def _unpack(self, chunks: list[tuple[bytes, int]], shape: list[int]) -> Array:
        data = np.empty((len(chunks), CHUNK_BYTES), np.uint8)
        for chunk, room in zip(chunks, data, strict=True):
            cramjam.zstd.decompress_into(_checked(self._store, self.file.name, *chunk), room.data)
        row = data.ravel()[: math.prod(shape)].reshape(shape)
        row.flags.writeable = False
        return row

    def fetch(self, rows: Sequence[int]) -> list[Callable[[], Array]]:
        """Read `rows` in one go. Each function then checks and unpacks its row, on whichever thread calls it."""
        shapes, starts, index = self.layout()
        ranges = [index[starts[row] : starts[row + 1]].tolist() for row in rows]
        chunks = iter(self._store.read_ranges(self.file.name, [piece for own in ranges for piece in own]))
        return [
            partial(self._unpack, [(next(chunks), length) for _, length in own], shapes[row].tolist())
            for row, own in zip(rows, ranges, strict=True)
        ]

    def read(self, rows: Sequence[int]) -> list[Array]:
        """Read-only uint8."""
        return [unpack() for unpack in self.fetch(rows)]
