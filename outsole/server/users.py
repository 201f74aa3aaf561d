"""Named users, their passwords, and the log of what they did."""

import hmac
import json
from contextlib import suppress
from secrets import token_bytes, token_hex
from threading import Lock
from typing import Any, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from outsole.engine.errors import InputError
from outsole.server.database import Database, now

SHORTEST_PASSWORD = 10


class User(NamedTuple):
    name: str
    role: str  #: "searcher" or "curator"


#: Whoever sits at the machine, while there are no named users.
LOCAL = User("", "curator")


class Users:
    def __init__(self, database: Database) -> None:
        self._database, self._hasher, self._checking = database, PasswordHasher(), Lock()
        # Each request brings its password, and checking one is slow by design.
        self._key, self._checked = token_bytes(32), set[bytes]()

    def listed(self) -> list[User]:
        return [User(**row) for row in self._database.rows("SELECT name, role FROM users ORDER BY name")]

    def put(self, user: User, password: str) -> None:
        if not user.name or ":" in user.name or not user.name.isprintable():
            raise InputError("A user's name is printable text without a colon. Choose another.")
        if len(password) < SHORTEST_PASSWORD:
            raise InputError(f"That password is too short. Give at least {SHORTEST_PASSWORD} characters.")
        self._database.rows("INSERT OR REPLACE INTO users VALUES (?, ?, ?)", *user, self._hasher.hash(password))
        self.record(user, "was given a password", role=user.role)

    def remove(self, name: str) -> None:
        row = self._database.row(f"user '{name}'", "DELETE FROM users WHERE name = ? RETURNING name, role", name)
        self.record(User(**row), "was removed")

    def check(self, name: str, password: str) -> User | None:
        rows = self._database.rows("SELECT role, hash FROM users WHERE name = ?", name)
        token = hmac.digest(self._key, json.dumps([rows, password]).encode(), "sha256")
        if token not in self._checked:
            with self._checking, suppress(VerificationError):  # One at a time, which also slows guessing.
                if rows:
                    self._hasher.verify(rows[0]["hash"], password)
                    self._checked.add(token)
                else:
                    self._hasher.hash(token_hex())  # An unknown name takes as long.
        if token in self._checked:
            return User(name, rows[0]["role"])
        self.record(User(name if rows else "(unknown)", ""), "failed to sign in")
        return None

    def record(self, user: User, action: str, **detail: Any) -> None:
        if user != LOCAL:
            entry = now(), user.name, action, json.dumps(detail, default=str)
            self._database.rows("INSERT INTO log (time, user, action, detail) VALUES (?, ?, ?, ?)", *entry)

    def log(self, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """Newest first."""
        rows = self._database.rows("SELECT * FROM log ORDER BY id DESC LIMIT ? OFFSET ?", limit, offset)
        return [row | {"detail": json.loads(row["detail"])} for row in rows]
