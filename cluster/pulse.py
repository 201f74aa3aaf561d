"""Tell a busy worker from one that is dead, frozen or cut off. Ray itself takes up to a minute over that."""

import math
import time
from concurrent.futures import Future
from threading import Lock
from typing import Any

PING_INTERVAL_S = 0.1


class Pulse:
    """A worker's handle, with at most one ping under way. It pings only while it is being asked."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.vitals: dict[str, Any] = {}  #: its last answer
        self.death: BaseException | None = None
        self._ping: Future | None = None
        self._sent = -math.inf
        self._unanswered_since: float | None = None
        self._lock = Lock()

    def silence_s(self) -> float:
        """For how long the worker has owed an answer: for ever, if it is dead."""
        from ray.exceptions import ActorUnavailableError

        with self._lock:
            now = time.monotonic()
            if self._ping and self._ping.done():
                if (error := self._ping.exception()) is None:
                    self.vitals, self._unanswered_since = self._ping.result(), None
                elif not isinstance(error, ActorUnavailableError):
                    self.death = error
                self._ping = None
            if self.death:
                return math.inf
            if not self._ping and now - self._sent > PING_INTERVAL_S:
                self._ping, self._sent = self.actor.ping.options(concurrency_group="pulse").remote().future(), now
                self._unanswered_since = self._unanswered_since or now
            return now - (self._unanswered_since or now)
