"""A worker's local copies of the S3 files that every search reads from.

They are temporary files with no name, so they go with the process however it ends.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

from outsole.engine.errors import StoreError
from outsole.index_builder.s3 import S3Store
from outsole.index_builder.store import Ranges, Stored, file_ranges

#: Each copy is an open file.
MAX_FILES = 500


class Cache:
    def __init__(self) -> None:
        self._wanted: set[Stored] = set()
        self._copies: dict[str, tuple[Stored, Any]] = {}
        self._lock, self._fetcher = Lock(), ThreadPoolExecutor(1, "outsole-cache")

    @property
    def size_bytes(self) -> int:
        with self._lock:
            return sum(file.size for file, _ in self._copies.values())

    def keep(self, files: Iterable[tuple[S3Store, Stored]], limit_bytes: int) -> None:
        """Copy as many of `files` as fit, the first first, in the background. All other copies go."""
        chosen: dict[Stored, S3Store] = {}
        for store, file in files:
            if file.size <= limit_bytes and len(chosen) < MAX_FILES:
                chosen[file] = store
                limit_bytes -= file.size
        with self._lock:
            self._wanted = set(chosen)
            for name in [name for name, (file, _) in self._copies.items() if file not in chosen]:
                self._copies.pop(name)[1].close()
        for file, store in chosen.items():
            self._fetcher.submit(self._fetch, store, file)

    def _fetch(self, store: S3Store, file: Stored) -> None:
        # Without a copy, reads go to the store, and report what is wrong with it.
        with suppress(StoreError, OSError):
            if file in self._wanted and file.name not in self._copies:
                copy = TemporaryFile(buffering=0)  # noqa: SIM115
                whole = copy.write(store.read(file)) == file.size
                with self._lock:
                    if whole and file in self._wanted:
                        self._copies[file.name] = file, copy

    def read(self, name: str, ranges: Ranges) -> list[bytes] | None:
        with self._lock:
            return file_ranges(self._copies[name][1], ranges) if name in self._copies else None

    def forget(self, name: str) -> None:
        with self._lock:
            self._copies.pop(name, None)


class CachedS3(S3Store):
    def __init__(self, location: str, cache: Cache) -> None:
        super().__init__(location)
        self._cache = cache

    def _get_ranges(self, name: str, ranges: Ranges) -> list[bytes]:
        return self._cache.read(name, ranges) or super()._get_ranges(name, ranges)

    def damaged(self, name: str, cause: str) -> StoreError:
        self._cache.forget(name)  # It may be the copy that is damaged.
        return super().damaged(name, cause)
