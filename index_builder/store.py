"""An index's files: written once and durably, and checked whenever they are read."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore

from outsole.engine.errors import StoreError


class Checksum(NamedTuple):
    size: int
    sha256: str


#: Files by their path within the index, with forward slashes.
Files = Mapping[str, Checksum]


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        if not root.is_dir():
            raise StoreError(f"{root}: there is no such index. Check the path, or make one with `outsole index build`.")
        self._objects = LocalStore(self.root)

    def damaged(self, name: str, cause: str) -> StoreError:
        return StoreError(f"{self.root / name} {cause}. Restore the index from a backup, or build it again.")

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self.damaged(name, "is missing") from None
        except (OSError, BaseError) as error:
            raise self.damaged(name, f"cannot be read ({str(error).splitlines()[0]})") from None

    def names(self, folder: str) -> list[str]:
        with self._reading(folder):
            return [entry["path"] for entry in obstore.list(self._objects, folder).collect()]

    def read(self, name: str, expected: Checksum | None = None) -> bytes:
        with self._reading(name):
            data = obstore.get(self._objects, name).bytes().to_bytes()
        if expected and (len(data), sha256(data).hexdigest()) != expected:
            raise self.damaged(name, "does not match its checksum")
        return data

    def read_ranges(self, name: str, starts: Sequence[int], lengths: Sequence[int]) -> list[memoryview]:
        """Unchecked: the caller checks each range against the checksum that it holds."""
        with self._reading(name):
            ranges = obstore.get_ranges(self._objects, name, starts=starts, lengths=lengths, coalesce=0)
        return [memoryview(data) for data in ranges]

    def create(self, name: str, data: bytes) -> Checksum:
        """Write a new file in one step and flush it to the disk. Raises FileExistsError if it exists."""
        try:
            obstore.put(self._objects, name, data, mode="create")
            self._flush(self.root / name)
        except AlreadyExistsError:
            raise FileExistsError(name) from None
        except (OSError, BaseError) as error:
            raise StoreError(
                f"{self.root / name} cannot be written ({str(error).splitlines()[0]}). "
                "Check the free space and your permissions, and that the drive is not FAT or exFAT."
            ) from None
        return Checksum(len(data), sha256(data).hexdigest())

    def _flush(self, path: Path) -> None:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        # Windows does not open folders, and some shared drives do not flush them.
        with suppress(OSError):
            for folder in path.parents[: len(path.relative_to(self.root).parts)]:
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
