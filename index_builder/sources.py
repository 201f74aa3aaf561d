"""Find the reference images among a user's files and folders, and give each its id."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePath

from outsole.engine.errors import InputError
from outsole.index_builder.decoding import FORMAT_NAMES, HEIC_SUFFIXES, SUFFIXES, UNREAD_SUFFIXES, Source, Upload

#: What systems, file managers and archivers leave in folders, besides hidden files.
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}


def canonical_id(text: str) -> str:
    """One spelling for accented letters, which macOS and other systems store differently."""
    return unicodedata.normalize("NFC", text)


def canonical_ids(ids: str | Iterable[str]) -> list[str]:
    """In order, and each once."""
    return sorted(set(map(canonical_id, [ids] if isinstance(ids, str) else ids)))


def spelling(path: str) -> str:
    """A name whose bytes are not UTF-8 still needs a spelling."""
    return os.fsencode(path).decode(errors="backslashreplace")


def id_of(relative: PurePath) -> str:
    return canonical_id(spelling(relative.with_suffix("").as_posix()))


def folder_id(name: str) -> str:
    """The reference that a picture of this id belongs to, where each folder is one."""
    return name.rpartition("/")[0] or name


def some(names: Collection[str], most: int = 10) -> str:
    """Ids, for a message."""
    return ", ".join(islice(names, most)) + f" and {len(names) - most} more" * (len(names) > most)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, except back into a folder that leads here."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Give a folder that you may read.") from None
    for entry in entries:
        if not is_litter(entry.name):
            yield from _walk(entry, above | {real}) if entry.is_dir() else [entry]


def find_references(paths: Iterable[Source], by_file: bool = False) -> tuple[dict[str, Source], list[Path]]:
    """Each id's file, in order of id, and the files in folders that are not pictures.

    An id is a file's path below its folder, or a single file's name, without the extension. Pictures that need no id
    are listed `by_file`, in the order given.
    """
    files: dict[str, Source] = {}
    ignored = []

    def take(name: str, file: Source) -> None:
        if by_file:
            name = f"/{len(files)}"  # which no id can be
        if name in files:
            raise InputError(f"{files[name]} and {file} would both get the id '{name}'. Rename one.")
        files[name] = file

    for given in paths:
        if isinstance(given, Upload):
            take(id_of(Path(given.name)), given)
            continue
        if not given.exists():
            raise InputError(f"{given}: there is no such file or folder. Check the path.")
        is_folder, before = given.is_dir(), len(files)
        # The catalogue names files below the folder's real path, by which `index sync` knows them again.
        root = (given if is_folder else given.parent).resolve()
        found = list(_walk(root)) if is_folder else [root / given.name]
        readable = {path.with_suffix("") for path in found if path.suffix.lower() in SUFFIXES}
        exported = {path.with_suffix("") for path in found if path.suffix.lower() in SUFFIXES - HEIC_SUFFIXES}
        for path in found:
            # A picture in a format that is not read must fail aloud, unless its export lies beside it.
            unexported = path.suffix.lower() in UNREAD_SUFFIXES and path.with_suffix("") not in readable
            twin = path.suffix.lower() in HEIC_SUFFIXES and path.with_suffix("") in exported
            if twin or (is_folder and path.suffix.lower() not in SUFFIXES and not unexported):
                ignored.append(path)
            else:
                take(id_of(path.relative_to(root)), path)
        if len(files) == before:
            raise InputError(f"{given}: the folder holds no {FORMAT_NAMES} file. Check the path.")
    return files if by_file else dict(sorted(files.items())), ignored
