"""What the server holds only in memory: uploads, and the results of searches."""

from secrets import token_urlsafe
from threading import Lock
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

from outsole.server.database import MissingError
from outsole.server.users import User

Item = TypeVar("Item")
IDLE_S = 12 * 3600


class Shelf(Generic[Item]):
    """Each item is its owner's alone. Past `limit_bytes`, those that were used longest ago go."""

    def __init__(self, what: str, limit_bytes: int) -> None:
        self._what, self._lock = what, Lock()
        self._items: Any = TTLCache(limit_bytes, IDLE_S, getsizeof=lambda entry: entry[1])

    def put(self, user: User, item: Item, size_bytes: int) -> str:
        with self._lock:
            self._items[user.name, key := token_urlsafe(16)] = item, min(size_bytes, self._items.maxsize)
        return key

    def get(self, user: User, key: str) -> Item:
        with self._lock:
            if not (entry := self._items.get((user.name, key))):
                raise MissingError(f"The server no longer holds that {self._what}. Repeat the {self._what}.")
            self._items[user.name, key] = entry
        return entry[0]

    def drop(self, user: User, key: str) -> None:
        with self._lock:
            self._items.pop((user.name, key), None)
