"""One round of a search on Ray: every hand gets an answer from some worker, or the search fails and names its shards.

A request is never withdrawn. When its worker falls silent another is asked as well, and the first answer counts, so
a false suspicion costs only work.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from outsole.cluster.placement import Block, shard_names
from outsole.cluster.pulse import PING_INTERVAL_S, Pulse
from outsole.cluster.ray_session import DEADLINE_S
from outsole.engine.errors import ClusterError, OutsoleError, StoreError

#: After this much silence a replica is asked; after that much, a worker that must first load the shards.
SUSPECT_S, RELOAD_S = 0.4, 3.0
#: A worker that answers pings is suspect all the same, once it has taken this much longer than the others.
STRAGGLER_S, STRAGGLER_TIMES = 5.0, 4
#: ... and is given up after this long.
STALLED_S = 900.0
#: How often a worker is asked whose connection broke.
ATTEMPTS = 3


class SilenceError(ClusterError):
    """No worker answered, not even to refuse."""


class _Call(NamedTuple):
    worker: str
    hands: list[int]
    sent: float


class Round:
    """`workers` gives those that may be asked at this moment. `send` asks one of them about some hands."""

    def __init__(
        self,
        blocks: Mapping[int, Block],
        holders: Sequence[Sequence[str]],
        workers: Callable[[], Mapping[str, Pulse]],
        send: Callable[[Pulse, list[int]], Future],
    ) -> None:
        self._blocks, self._holders, self._workers, self._send = blocks, holders, workers, send
        self._answers: dict[int, Any] = {}
        self._calls: dict[Future, _Call] = {}
        self._failures = Counter[tuple[int, str]]()
        self._refusals: dict[int, BaseException] = {}
        self._hopeful = dict.fromkeys(blocks, time.monotonic())  #: when each hand last had a live worker on it
        self._longest_s: float | None = None
        #: How many hands were answered by another worker than their first.
        self.failovers = 0

    def _next_worker(self, hand: int, silence: Mapping[str, float], load: Counter[str]) -> str | None:
        """Whom to ask about `hand` now, if anyone."""
        now = time.monotonic()
        ages = {call.worker: now - call.sent for call in self._calls.values() if hand in call.hands}
        live = [age for worker, age in ages.items() if silence.get(worker, math.inf) < SUSPECT_S and age < STALLED_S]
        if live:
            self._hopeful[hand] = now
            if self._longest_s is None or min(live) < STRAGGLER_S + STRAGGLER_TIMES * self._longest_s:
                return None
        usable = [worker for worker in silence if self._failures[hand, worker] < ATTEMPTS]
        if not usable and hand in self._refusals:
            self._hopeful[hand] = -math.inf
        choices = [worker for worker in self._holders[hand] if worker in usable]
        if all(silence[worker] > RELOAD_S or ages.get(worker, 0) > STALLED_S for worker in choices):
            choices += sorted(usable, key=lambda worker: load[worker])
        return next((worker for worker in choices if worker not in ages and silence[worker] < SUSPECT_S), None)

    def _collect(self, future: Future) -> None:
        from ray.exceptions import RayActorError

        call, error = self._calls.pop(future), future.exception()
        if error is None:
            self._longest_s = max(self._longest_s or 0, time.monotonic() - call.sent)
            for hand, answer in zip(call.hands, future.result(), strict=True):
                self.failovers += hand not in self._answers and [call.worker] != list(self._holders[hand][:1])
                self._answers.setdefault(hand, answer)
            return
        for hand in call.hands:
            self._failures[hand, call.worker] += 1
            if not isinstance(error, RayActorError):
                self._failures[hand, call.worker] = ATTEMPTS
                self._refusals[hand] = getattr(error, "cause", error)

    def _failure(self, hands: list[int]) -> OutsoleError:
        refusal = next((self._refusals[hand] for hand in hands if hand in self._refusals), None)
        names = shard_names(self._blocks[hand] for hand in hands)
        heading = f"No worker could search the shards {names}, so there is no result."
        if refusal is None:
            return SilenceError(f"{heading} None answered within {DEADLINE_S:g} s. See `outsole cluster status`.")
        cause = str(refusal) if isinstance(refusal, OutsoleError) else f"The last failed with {refusal!r}."
        return (StoreError if isinstance(refusal, StoreError) else ClusterError)(f"{heading} {cause}")

    def run(self) -> dict[int, Any]:
        while waiting := [hand for hand in self._blocks if hand not in self._answers]:
            workers = self._workers()
            silence = {name: quiet for name, pulse in workers.items() if (quiet := pulse.silence_s()) < math.inf}
            load = Counter(call.worker for call in self._calls.values() for _ in call.hands)
            requests = defaultdict(list)
            for hand in waiting:
                if worker := self._next_worker(hand, silence, load):
                    requests[worker].append(hand)
                    load[worker] += 1
                    self._hopeful[hand] = time.monotonic()
            if lost := [hand for hand in waiting if time.monotonic() - self._hopeful[hand] > DEADLINE_S]:
                raise self._failure(lost)
            for worker, hands in requests.items():
                self._calls[self._send(workers[worker], hands)] = _Call(worker, hands, time.monotonic())
            for future in wait(list(self._calls) or [Future()], PING_INTERVAL_S, FIRST_COMPLETED).done:
                self._collect(future)
        return {hand: self._answers[hand] for hand in self._blocks}
