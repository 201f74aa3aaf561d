"""The server's own records, in one SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from outsole.engine.errors import InputError, StoreError

SCHEMA_VERSION = 1
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS originals (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS prints (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, sha256 TEXT NOT NULL REFERENCES originals, created TEXT NOT NULL,
    open INTEGER NOT NULL DEFAULT 1,
    linked TEXT NOT NULL DEFAULT ''  -- what the gallery of open prints holds of it
);
CREATE TABLE IF NOT EXISTS revisions (  -- only ever added to
    print INTEGER NOT NULL REFERENCES prints, revision INTEGER NOT NULL, saved TEXT NOT NULL, user TEXT NOT NULL,
    work TEXT NOT NULL, PRIMARY KEY (print, revision)
);
CREATE TABLE IF NOT EXISTS links (
    id INTEGER PRIMARY KEY, gallery TEXT NOT NULL, reference TEXT NOT NULL, version INTEGER NOT NULL,
    print INTEGER NOT NULL REFERENCES prints, prints_version INTEGER NOT NULL, score REAL NOT NULL,
    by_chance REAL NOT NULL, "case" TEXT NOT NULL, found TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'pending', note TEXT NOT NULL DEFAULT '', reviewer TEXT, reviewed TEXT,
    UNIQUE (gallery, reference, print)
);
CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, role TEXT NOT NULL, hash TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS log (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, user TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL
);
PRAGMA user_version = {SCHEMA_VERSION};
"""


class MissingError(InputError):
    """What a request names is not there."""


class ConflictError(InputError):
    """Somebody else was quicker."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Database:
    """Safe for many threads and processes."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder.resolve() / "casework.sqlite"
        if not self.path.exists():
            self.path.touch(0o600)
        with self.transaction() as connection:
            if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > SCHEMA_VERSION:
                raise StoreError(f"{self.path} was written by a later release. Upgrade outsole.")
            if not version:
                connection.executescript(SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
                connection.row_factory = sqlite3.Row
                yield connection
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}. Check the free space and your permissions.") from error

    def rows(self, statement: str, *values: object) -> list[dict[str, Any]]:
        with self.transaction() as connection:
            return list(map(dict, connection.execute(statement, values)))

    def row(self, what: str, statement: str, *values: object) -> dict[str, Any]:
        if not (rows := self.rows(statement, *values)):
            raise MissingError(f"There is no {what}.")
        return rows[0]
