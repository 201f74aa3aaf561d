"""An index's files, in a folder or on S3: written once and durably, and checked whenever they are read."""

import hashlib
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO, ClassVar, NamedTuple, TypeVar

from outsole.engine.errors import InputError, StoreError
from outsole.index_builder.folders import StrPath

Item = TypeVar("Item")
Result = TypeVar("Result")
#: The start and length of each piece of a file.
Ranges = Sequence[Sequence[int]]


class Stored(NamedTuple):
    name: str  #: the path within the index, with forward slashes
    size: int
    sha256: str

    @classmethod
    def of(cls, name: str, data: bytes) -> "Stored":
        return cls(name, len(data), hashlib.sha256(data).hexdigest())


class Store(ABC):
    failures: ClassVar[tuple[type[Exception], ...]] = (OSError,)
    #: What to check when a file cannot be read or written.
    advice: ClassVar[str]
    #: With this, `open_store` opens the same index in any process.
    location: str

    @abstractmethod
    def _names(self, folder: str) -> list[str]: ...

    @abstractmethod
    def _get(self, name: str) -> bytes: ...

    @abstractmethod
    def _get_ranges(self, name: str, ranges: Ranges) -> list[bytes]: ...

    @abstractmethod
    def _put(self, name: str, data: bytes) -> bool:
        """Write a whole file in one step, or return False if there is one of that name."""

    @abstractmethod
    def _delete(self, name: str) -> None: ...

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`map`, for reads from this store: side by side where that pays."""
        return list(map(function, items))

    def abandon(self) -> None:  # noqa: B027
        """Leave no trace of an index that holds no file."""

    def damaged(self, name: str, cause: str) -> StoreError:
        return StoreError(f"{self.location}/{name} {cause}. Restore it from a backup, or build the index again.")

    @contextmanager
    def _explained(self, name: str, verb: str) -> Iterator[None]:
        try:
            yield
        except self.failures as error:
            if isinstance(error, FileNotFoundError) and verb == "read":
                raise self.damaged(name, "is missing") from None
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            raise StoreError(f"{self.location}/{name} cannot be {verb} ({cause}). {self.advice}") from None

    def names(self, folder: str) -> list[str]:
        """What lies directly in `folder`, if it exists."""
        with self._explained(folder, "listed"):
            return self._names(folder)

    def peek(self, name: str) -> bytes | None:
        """A file that may be absent, unchecked."""
        with self._explained(name, "read"), suppress(FileNotFoundError):
            return self._get(name)
        return None

    def read(self, file: Stored) -> bytes:
        with self._explained(file.name, "read"):
            data = self._get(file.name)
        if Stored.of(file.name, data) != file:
            raise self.damaged(file.name, "does not match its checksum")
        return data

    def read_ranges(self, name: str, ranges: Ranges) -> list[bytes]:
        """Unchecked: the caller checks each range against the checksum that it holds."""
        with self._explained(name, "read"):
            return self._get_ranges(name, ranges)

    def create(self, name: str, data: bytes) -> Stored:
        """Write a new file in one step. Raises FileExistsError if the name is taken by other content."""
        with self._explained(name, "written"):
            # A request that is repeated after its answer was lost finds its own file.
            taken = not self._put(name, data) and self.peek(name) != data
        if taken:
            raise FileExistsError(name)
        return Stored.of(name, data)

    def delete(self, name: str) -> None:
        """A file, or a folder with all in it, if it exists."""
        with self._explained(name, "deleted"), suppress(FileNotFoundError):
            self._delete(name)


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map`, for work that mostly waits."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, items))


def file_ranges(file: BinaryIO, ranges: Ranges) -> list[bytes]:
    pieces = []
    for start, length in ranges:
        file.seek(start)
        pieces.append(file.read(length))
    return pieces


def _unless_gone(_: object, __: object, failure: Any) -> None:
    if not isinstance(failure[1], FileNotFoundError):
        raise failure[1]


class FolderStore(Store):
    advice = "Check the free space and your permissions, and that the drive is not FAT or exFAT."

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self.location, self._existed = str(self._root), self._root.exists()

    def _names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return os.listdir(self._root / folder)  # noqa: PTH208
        return []

    def _open(self, name: str) -> BinaryIO:
        # A search opens hundreds of files, and making a Path costs more than opening one.
        return open(f"{self.location}/{name}", "rb", buffering=0)  # noqa: PTH123

    def _get(self, name: str) -> bytes:
        with self._open(name) as file:
            return file.read()

    def _get_ranges(self, name: str, ranges: Ranges) -> list[bytes]:
        with self._open(name) as file:
            return file_ranges(file, ranges)

    def _put(self, name: str, data: bytes) -> bool:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{token_hex(4)}.partial")
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.link(partial, path)
        except FileExistsError:
            return False
        finally:
            partial.unlink(missing_ok=True)
        # Windows does not open folders, and some shared drives do not flush them.
        with suppress(OSError):
            for folder in path.parents[: name.count("/") + 1]:
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
        return True

    def _delete(self, name: str) -> None:
        if (path := self._root / name).is_dir():
            shutil.rmtree(path, onerror=_unless_gone)
        else:
            path.unlink()

    def abandon(self) -> None:
        with suppress(OSError):
            for folder in [*self._root.iterdir(), *[self._root] * (not self._existed)]:
                folder.rmdir()


def open_store(index: StrPath) -> Store:
    """A folder, or `s3://BUCKET/PREFIX`. Neither need exist yet."""
    text = os.fspath(index)
    # A Path keeps only one of the slashes.
    if url := re.fullmatch(r"(?i)s3:/+([^/]+)/*(.*?)/*", text):
        from outsole.index_builder.s3 import S3Store

        return S3Store(f"s3://{url[1]}/{url[2]}".rstrip("/"))
    if re.match(r"\w{2,}:/", text):
        raise InputError(f"{text}: an index lies in a folder or at s3://BUCKET/PREFIX. Give one of those.")
    if Path(text).is_file():
        raise InputError(f"{text} already exists and is a file, but an index is a folder. Check the path.")
    return FolderStore(Path(text))
