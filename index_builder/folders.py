"""Output goes only into new or empty folders."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from outsole.engine.errors import InputError

StrPath = str | os.PathLike[str]
#: Called with the number of files done and their total.
Progress = Callable[[int, int], None]


@contextmanager
def new_folder(root: Path, contents: tuple[str, ...]) -> Iterator[None]:
    """Claim `root`, by creating the first of the folders `contents` in it. A failure removes them all."""
    existed = root.exists()
    taken = InputError(f"{root} already exists and is not an empty folder, and nothing is overwritten. Choose another.")
    try:
        if existed and (not root.is_dir() or any(root.iterdir())):
            raise taken
        (root / contents[0]).mkdir(parents=True)
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise InputError(f"{root}: {error.strerror}. Choose a folder that you may write to.") from None
    try:
        yield
    except BaseException:
        for folder in reversed(contents):
            shutil.rmtree(root / folder, ignore_errors=True)
        if not existed and not any(root.iterdir()):
            root.rmdir()
        raise
