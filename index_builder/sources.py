"""Find the reference images among a user's files and folders, and give each its id."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from outsole.engine.errors import InputError
from outsole.index_builder.images import SUFFIXES, UNREAD_SUFFIXES

#: What systems, file managers and archivers leave in folders, besides hidden files.
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}


def canonical_id(text: str) -> str:
    """One spelling for accented letters, which macOS and other systems store differently."""
    return unicodedata.normalize("NFC", text)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, except back into a folder that leads here."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Give a folder that you may read.") from None
    for entry in entries:
        if not entry.name.startswith(".") and entry.name.lower() not in LITTER:
            yield from _walk(entry, above | {real}) if entry.is_dir() else [entry]


def find_references(paths: Iterable[Path]) -> tuple[dict[str, str], list[Path]]:
    """Each id's file, in order of id, and the files in folders that are not pictures.

    An id is a file's path below its folder, or a single file's name, without the extension.
    """
    files: dict[str, str] = {}
    ignored = []
    for given in paths:
        if not given.exists():
            raise InputError(f"{given}: there is no such file or folder. Check the path.")
        is_folder, before = given.is_dir(), len(files)
        found = list(_walk(given)) if is_folder else [given]
        readable = {path.with_suffix("") for path in found if path.suffix.lower() in SUFFIXES}
        for path in found:
            # A picture in a format that is not read must fail aloud, unless its export lies beside it.
            unexported = path.suffix.lower() in UNREAD_SUFFIXES and path.with_suffix("") not in readable
            if is_folder and path.suffix.lower() not in SUFFIXES and not unexported:
                ignored.append(path)
                continue
            name = path.relative_to(given).with_suffix("").as_posix() if is_folder else path.stem
            name = canonical_id(os.fsencode(name).decode(errors="backslashreplace"))
            if name in files:
                raise InputError(f"{files[name]} and {path} would both get the id '{name}'. Rename one.")
            files[name] = str(path)
        if len(files) == before:
            raise InputError(f"{given}: the folder holds no JPEG, PNG, TIFF, BMP or WebP file. Check the path.")
    return dict(sorted(files.items())), ignored
