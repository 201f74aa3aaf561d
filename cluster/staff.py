"""The workers of a cluster: hiring, watching and dismissing them, and telling them what to hold."""

import math
import time
from collections import Counter
from concurrent.futures import Future
from secrets import token_hex
from types import ModuleType
from typing import Any

from outsole.cluster.placement import Block, Seat
from outsole.cluster.pulse import Pulse
from outsole.cluster.ray_session import EXPOSED, NAMESPACE, other_release
from outsole.cluster.settings import Settings
from outsole.cluster.worker import THREADS, Worker
from outsole.engine.errors import ClusterError, OutsoleError
from outsole.index_builder.versions import release

PREFIX = "worker-"
#: After this much silence clients no longer get to see a worker; after that much it is replaced.
SILENT_S, LOST_S = 3.0, 20.0
#: How long a worker may take to start on a node that has room for it.
STARTING_S = 60.0
#: How long a new worker has to answer before it may count as spare, and the pause before a failed load is repeated.
RETRY_S = 10.0


class Member:
    def __init__(self, name: str, actor: Any) -> None:
        self.name, self.pulse, self.hired = name, Pulse(actor), time.monotonic()
        self.silence_s = 0.0
        self.orders: tuple[list[Block], int, int] = [], 0, 0
        self._loading: Future | None = None
        self._ordered = -math.inf

    @property
    def seat(self) -> Seat:
        return Seat(self.name, self.pulse.vitals["node"])

    @property
    def refusal(self) -> OutsoleError | None:
        if not (vitals := self.pulse.vitals):
            cause = str(self.pulse.death).strip().splitlines()[-1]
            advice = "Install the same release of outsole on every node."
            return ClusterError(f"{self.name} did not start ({cause}). {advice}") if self.pulse.death else None
        if vitals["release"] != release():
            return other_release(f"{self.name} on {vitals['host']}", vitals["release"], release())
        return ClusterError(f"{self.name} on {vitals['host']} {EXPOSED}") if vitals["exposed"] else None

    @property
    def ready(self) -> bool:
        return bool(self.pulse.vitals) and not self.refusal and self.silence_s < SILENT_S

    @property
    def loaded(self) -> bool:
        return self._loading is not None and self._loading.done()

    @property
    def problems(self) -> list[OutsoleError]:
        if refusal := self.refusal:
            return [refusal]
        if not (self.ready and self._loading and self.loaded):
            return []
        if error := self._loading.exception():
            return [ClusterError(f"{self.name} could not load its shards ({getattr(error, 'cause', error)!r}).")]
        return self._loading.result()

    def hold(self, blocks: list[Block], memory_bytes: int, cache_bytes: int) -> None:
        orders = blocks, memory_bytes, cache_bytes
        if orders != self.orders or (self.problems and time.monotonic() - self._ordered > RETRY_S):
            self.orders, self._ordered = orders, time.monotonic()
            self._loading = self.pulse.actor.hold.options(concurrency_group="loading").remote(*orders).future()


class Staff:
    """`lasting` workers have names, and outlive whoever hired them."""

    def __init__(self, ray: ModuleType, lasting: bool) -> None:
        self._ray, self._lasting = ray, lasting
        self._actor = ray.remote(scheduling_strategy="SPREAD", **THREADS)(Worker)
        names = [name for name in ray.util.list_named_actors() if name.startswith(PREFIX)] if lasting else []
        self.members = [Member(name, ray.get_actor(name, NAMESPACE)) for name in sorted(names)]
        self.lost = 0

    def dismiss(self, member: Member) -> None:
        self.members = [other for other in self.members if other is not member]
        self._ray.kill(member.pulse.actor)

    def review(self, settings: Settings) -> None:
        """Replace the lost, and hire up to the number. Those without a node wait, and so drive the autoscaler."""
        for member in self.members:
            member.silence_s = member.pulse.silence_s()
            if member.pulse.vitals and member.silence_s > LOST_S:
                self.lost += 1
                self.dismiss(member)
            elif member.pulse.death and time.monotonic() - member.hired > 3 * RETRY_S:
                self.dismiss(member)
        for _ in range(settings.workers - len(self.members)):
            name = PREFIX + token_hex(3)
            naming = {"name": name, "namespace": NAMESPACE, "lifetime": "detached"} if self._lasting else {}
            actor = self._actor.options(num_cpus=settings.cpus, **naming).remote(name)
            self.members = [*self.members, Member(name, actor)]

    def by_merit(self) -> list[Member]:
        """The ready first: one from each node before a second from any, and the older before the newer."""
        seen, turns = Counter[str](), {}
        for member in self.members:
            if member.ready:
                seen[member.seat.node] += 1
                turns[member] = seen[member.seat.node]
        return sorted(self.members, key=lambda member: turns.get(member, math.inf))

    def starting(self, settings: Settings, resources: dict[str, dict[str, float]]) -> bool:
        """Whether a worker that is wanted, and that the nodes have room for, is still to answer."""
        room = sum(own.get("CPU", 0) // settings.cpus for own in resources.values()) if settings.cpus else math.inf
        waiting = [member for member in self.members if not member.pulse.vitals and not member.pulse.death]
        young = any(time.monotonic() - member.hired < STARTING_S for member in waiting)
        return young and len(self.members) - len(waiting) < min(room, settings.workers)
