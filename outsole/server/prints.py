"""Saved prints. The original file never changes, and every revision of the work on it is kept."""

from hashlib import sha256
from typing import Any

from outsole.index_builder.decoding import Upload
from outsole.server.database import ConflictError, Database, MissingError, now
from outsole.server.messages import Work
from outsole.server.users import User

NEWEST = """
SELECT id, name, sha256, created, open, linked, revision, saved, user, work FROM prints JOIN revisions ON print = id
WHERE revision = (SELECT max(revision) FROM revisions WHERE print = id)
"""


def _work(text: str) -> Work:
    work = Work.model_validate_json(text)
    if work.query and "whole" not in work.query.model_fields_set:
        work.query.whole = True  # Work that lacks this setting was searched whole.
    return work


def _entry(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"open": bool(row["open"]), "work": _work(row["work"])}


def _text(work: Work) -> str:
    return work.model_dump_json(include=set(Work.model_fields))


class Prints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, user: User, file: Upload, work: Work) -> int:
        digest = sha256(file.data).hexdigest()
        with self._database.transaction() as connection:
            connection.execute("INSERT OR IGNORE INTO originals VALUES (?, ?)", (digest, file.data))
            (number,) = connection.execute(
                "INSERT INTO prints (name, sha256, created) VALUES (?, ?, ?) RETURNING id", (file.name, digest, now())
            ).fetchone()
            connection.execute("INSERT INTO revisions VALUES (?, 1, ?, ?, ?)", (number, now(), user.name, _text(work)))
        return number

    def revise(self, user: User, number: int, revision: int, work: Work) -> None:
        if not self._database.rows(
            "INSERT INTO revisions SELECT print, revision + 1, ?, ?, ? FROM revisions WHERE print = ? "
            "AND ? = revision AND revision = (SELECT max(revision) FROM revisions WHERE print = ?) RETURNING print",
            *(now(), user.name, _text(work), number, revision, number),
        ):
            newest = self.get(number)
            raise ConflictError(
                f"{newest['user'] or 'Someone'} saved this print at {newest['saved']}, after you opened it, so yours "
                "was not saved. Reopen it from the saved prints, and carry your changes over."
            )

    def set_open(self, number: int, is_open: bool) -> None:
        self._database.row(f"print {number}", "UPDATE prints SET open = ? WHERE id = ? RETURNING id", is_open, number)

    def set_linked(self, number: int, linked: str) -> None:
        self._database.rows("UPDATE prints SET linked = ? WHERE id = ?", linked, number)

    def get(self, number: int) -> dict[str, Any]:
        return _entry(self._database.row(f"print {number}", f"{NEWEST} AND id = ?", number))

    def find(self, text: str = "", limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """Newest first: those with `text` in their file's name, case, exhibit, examiner or notes."""
        fields = " || ' ' || ".join(
            f"json_extract(work, '$.details.{name}')" for name in ("case", "exhibit", "examiner", "notes")
        )
        statement = f"{NEWEST} AND instr(lower(name || ' ' || {fields}), lower(?)) ORDER BY id DESC LIMIT ? OFFSET ?"
        return list(map(_entry, self._database.rows(statement, text, limit, offset)))

    def revisions(self, number: int) -> list[dict[str, Any]]:
        rows = self._database.rows("SELECT * FROM revisions WHERE print = ? ORDER BY revision", number)
        if not rows:
            raise MissingError(f"There is no print {number}.")
        return [row | {"work": _work(row["work"])} for row in rows]

    def original(self, number: int) -> Upload:
        statement = "SELECT name, data FROM prints JOIN originals USING (sha256) WHERE id = ?"
        return Upload(**self._database.row(f"print {number}", statement, number))
