"""Zarr groups in an index: arrays that are loaded whole, and rows that are read on demand."""

from collections.abc import Mapping, Sequence
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import zstd
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, ZstdCodec
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from outsole.engine.arrays import Array
from outsole.index_builder.store import Checksum, Files, Store

#: Rows start at multiples of this, so that a usual row is one read. The padding compresses away.
CHUNK_BYTES = 1 << 16
CODECS = (ZstdCodec(level=1), Crc32cCodec())
CRC_BYTES = 4
#: Zarr leaves out a chunk that holds only the fill value, and then cannot tell it from a lost one.
WRITE_ALL: Any = {"write_empty_chunks": True}


def _chunk_starts(sizes: Array) -> Array:
    return np.r_[0, np.cumsum(-(-sizes // CHUNK_BYTES))]


def write_group(
    store: Store,
    folder: str,
    attributes: dict[str, Any],
    arrays: Mapping[str, Array],
    rows: Mapping[str, Sequence[Array]],
) -> Files:
    """Write a group. Each of `rows` becomes `rows/NAME`, one Zarr shard file, and the array `NAME_bytes`."""
    memory: dict[str, Any] = {}
    group = zarr.create_group(MemoryStore(memory), attributes=attributes)
    sizes = {name: np.array([row.nbytes for row in pieces], np.int64) for name, pieces in rows.items()}
    for name, array in {**arrays, **{f"{name}_bytes": sizes[name] for name in rows}}.items():
        chunks = tuple(max(1, side) for side in array.shape)
        group.create_array(name, data=array, chunks=chunks, compressors=CODECS, config=WRITE_ALL)
    for name, pieces in rows.items():
        starts = _chunk_starts(sizes[name]) * CHUNK_BYTES
        flat = np.zeros(starts[-1], np.uint8)
        for start, row in zip(starts, pieces, strict=False):
            flat[start : start + row.size] = row.ravel()
        sharding = ShardingCodec(chunk_shape=(CHUNK_BYTES,), codecs=(BytesCodec(), *CODECS))
        group.create_array(
            f"rows/{name}",
            data=flat,
            chunks=flat.shape,
            serializer=sharding,
            compressors=None,
            config=WRITE_ALL,
        )
    return {f"{folder}/{key}": store.create(f"{folder}/{key}", memory[key].to_bytes()) for key in sorted(memory)}


def read_group(store: Store, folder: str, files: Files) -> tuple[dict[str, Any], dict[str, Array]]:
    """The attributes and the whole arrays of a group, from files that match their checksums."""
    keys = {name.removeprefix(f"{folder}/"): name for name in files if name.startswith(f"{folder}/")}
    memory: dict[str, Any] = {
        key: cpu.Buffer.from_bytes(store.read(name, files[name]))
        for key, name in keys.items()
        if not key.startswith("rows/")
    }
    group = zarr.open_group(MemoryStore(memory, read_only=True), mode="r", zarr_format=3)
    return dict(group.attrs), {name: np.asarray(array[...]) for name, array in group.arrays()}


class Rows:
    """Reads rows from a Zarr shard file by byte range, at a small share of the cost of Zarr's own reader."""

    def __init__(self, store: Store, name: str, checksum: Checksum, sizes: Array) -> None:
        self._store, self._name, self._sizes, self._starts = store, name, sizes, _chunk_starts(sizes)
        length = 16 * int(self._starts[-1]) + CRC_BYTES
        (index,) = store.read_ranges(name, [checksum.size - length], [length])
        self._index = np.frombuffer(self._checked(index), "<u8").reshape(-1, 2)

    def _checked(self, data: memoryview) -> bytes:
        body = bytes(data[:-CRC_BYTES])
        if not body or google_crc32c.value(body) != int.from_bytes(data[-CRC_BYTES:], "little"):
            raise self._store.damaged(self._name, "does not match its checksum")
        return body

    def __getitem__(self, row: int) -> Array:
        """The row's bytes, as read-only uint8."""
        starts, lengths = self._index[self._starts[row] : self._starts[row + 1]].T.tolist()
        chunks = self._store.read_ranges(self._name, starts, lengths)
        data = b"".join(zstd.decompress(self._checked(chunk)) for chunk in chunks)
        return np.frombuffer(data, np.uint8, self._sizes[row])
