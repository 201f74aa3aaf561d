"""Keeps a cluster near its settings, and admits searches. No probe or result passes through it.

For `cluster up` it is a named actor on the head. For a searcher with workers of its own, it runs in that process.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from functools import cache
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

from outsole.cluster.metrics import Metrics
from outsole.cluster.placement import Block, Roster, place
from outsole.cluster.ray_session import LEAVE_S, NAMESPACE
from outsole.cluster.settings import ClusterStatus, IndexStatus, Settings, WorkerStatus
from outsole.cluster.staff import RETRY_S, Member, Staff
from outsole.cluster.worker import too_large
from outsole.engine.errors import ClusterError, OutsoleError
from outsole.index_builder.manifest import Manifest, shard_name
from outsole.index_builder.store import open_store
from outsole.index_builder.versions import Newest, read_versions, release

NAME = "coordinator"
CYCLE_S, POLL_S = 0.25, 2.0
#: A search renews its ticket as it goes. That of a client that has died lapses after this long.
TICKET_S = 30.0
#: By default, a node's workers share this much of the memory that Ray has there.
MEMORY_SHARE = 0.5


class BusyError(ClusterError):
    """The cluster has all the searches that it may have at once. It is worth trying again."""


class View(NamedTuple):
    roster: Roster
    actors: dict[str, Any]  #: of those on the roster that answer; None for each that the client has already


class _Plan(NamedTuple):
    roster: Roster
    blocks: dict[str, list[Block]]
    memory_bytes: dict[str, int]
    misfits: list[OutsoleError]


@cache
def _follower(location: str) -> Newest:
    return Newest(open_store(location))


class Coordinator:
    """A `lasting` one keeps its settings in the head, so that its next incarnation carries on."""

    def __init__(self, lasting: bool) -> None:
        import ray
        from ray.experimental import internal_kv

        self._ray, self._lasting, self._memory = ray, lasting, internal_kv
        self._staff, self._metrics = Staff(ray, lasting), Metrics(self.status)
        self._settings, self._roster = Settings(workers=0, metrics=""), Roster()
        self._status = ClusterStatus(self._settings)
        self._manifests: dict[str, Manifest] = {}
        self._unreadable: list[OutsoleError] = []
        self._polled = self._seated = 0.0
        self._tickets: dict[str, tuple[float, float]] = {}  #: when each was issued, and last renewed
        self._lock, self._stop = Lock(), Event()
        if lasting and (saved := internal_kv._internal_kv_get(NAME, namespace=NAMESPACE)):
            self.configure(*ray.cloudpickle.loads(saved))
        self._thread = Thread(target=self._run, name="outsole-coordinator", daemon=True)
        self._thread.start()

    def release(self) -> str:
        return release()

    def configure(self, settings: Settings, metrics_token: str | None = None) -> None:
        self._metrics.listen(settings.metrics, metrics_token)
        if self._lasting:
            saved = self._ray.cloudpickle.dumps((settings, self._metrics.token))
            self._memory._internal_kv_put(NAME, saved, overwrite=True, namespace=NAMESPACE)
        self._settings = settings

    def status(self) -> ClusterStatus:
        status, settings = self._status, self._settings
        return replace(
            status,
            settings=settings,
            settled=status.settled and status.settings is settings,
            searches=len(self._tickets),
            metrics_url=self._metrics.url,
        )

    def admit(self, ticket: str, known: Container[str]) -> View:
        with self._lock:
            if ticket not in self._tickets and len(self._tickets) >= self._settings.max_searches:
                self._metrics.searches.labels("refused").inc()
                raise BusyError(
                    f"The cluster is busy with {len(self._tickets)} searches, which is its limit. "
                    "Try again shortly, or raise --max-searches."
                )
            self._tickets[ticket] = time.monotonic(), time.monotonic()
        return self.renew(ticket, known)

    def renew(self, ticket: str, known: Container[str]) -> View:
        with self._lock:
            if ticket in self._tickets:
                self._tickets[ticket] = self._tickets[ticket][0], time.monotonic()
        roster = self._roster
        seated = (member for member in self._staff.members if member.ready and member.seat in roster.seats)
        return View(roster, {member.name: None if member.name in known else member.pulse.actor for member in seated})

    def finish(self, ticket: str, answered: bool, seconds: float, failovers: int) -> None:
        with self._lock:
            self._tickets.pop(ticket, None)
        self._metrics.searches.labels("answered" if answered else "failed").inc()
        self._metrics.seconds.observe(seconds)
        self._metrics.failovers.inc(failovers)

    def close(self) -> None:
        """The workers are dismissed, without a long wait if the head is silent."""
        self._stop.set()
        self._thread.join(LEAVE_S)

    def _run(self) -> None:
        while not self._stop.wait(CYCLE_S):
            settings = self._settings
            try:
                if settings.indexes:
                    self._status = self._cycle(settings)
            except Exception as error:  # The next cycle may do better, and must run.
                problem = ClusterError(f"The coordinator failed ({error!r}). Check the cluster's head.")
                self._status = replace(self._status, settings=settings, settled=True, problems=(problem,))
        with suppress(Exception):  # If we have left Ray meanwhile, they have gone with us.
            for member in self._staff.members:
                self._staff.dismiss(member)

    def _poll(self, settings: Settings) -> None:
        """An index that cannot be read stays warm as it was."""
        manifests, self._unreadable, self._polled = {}, [], time.monotonic()
        for location, version in settings.indexes.items():
            try:
                newest = _follower(location)()
                manifests[location] = read_versions(open_store(location), newest, [version])[0] if version else newest
            except OutsoleError as error:
                self._unreadable.append(error)
                if location in self._manifests:
                    manifests[location] = self._manifests[location]
        self._manifests = manifests

    def _plan(self, settings: Settings, roster: Roster, resources: dict[str, dict[str, float]]) -> _Plan:
        shares: dict[str, list[tuple[int, Block]]] = defaultdict(list)
        for location, manifest in self._manifests.items():
            for hand, holders in zip(*place(location, manifest, roster), strict=True):
                for turn, worker in enumerate(holders):
                    shares[worker].append((turn, hand.block))
        plan, crowds = _Plan(roster, {}, {}, []), Counter(seat.node for seat in roster.seats)
        for worker, node in roster.seats:
            default = MEMORY_SHARE * resources.get(node, {}).get("memory", 0) / crowds[node]
            room = plan.memory_bytes[worker] = int(settings.memory_mb * 1e6 if settings.memory_mb else default)
            plan.blocks[worker], left = [], defaultdict(list)
            for _, block in sorted(shares[worker]):
                if block.memory_bytes <= room:
                    plan.blocks[worker].append(block)
                    room -= block.memory_bytes
                else:
                    left[block.location].append(block)
            if node in resources:
                plan.misfits.extend(too_large(own, worker, plan.memory_bytes[worker]) for own in left.values())
        return plan

    def _cycle(self, settings: Settings) -> ClusterStatus:
        staff, now = self._staff, time.monotonic()
        former = self._status.settings
        if former is not settings and former.indexes:
            for member in staff.members:
                # A node may have been put right, or may have room for a smaller worker.
                if member.refusal or (former.cpus != settings.cpus and not member.pulse.vitals):
                    staff.dismiss(member)
        if former is not settings or now - self._polled > POLL_S:
            self._poll(settings)
        with self._lock:
            self._tickets = {ticket: times for ticket, times in self._tickets.items() if now - times[1] < TICKET_S}
        lost = staff.lost
        staff.review(settings)
        self._metrics.lost.inc(staff.lost - lost)
        resources = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
        members, starting = staff.by_merit(), staff.starting(settings, resources)

        def plan_for(chosen: list[Member]) -> _Plan:
            seats = tuple(sorted(member.seat for member in chosen if member.ready))
            return self._plan(settings, Roster(seats, settings.replicas), resources)

        # Wait for those about to start, so as to deal the shards only once; but not while a copy is lacking.
        whole = set(self._roster.seats) <= {member.seat for member in members if member.ready}
        if starting and whole:
            plan, misfits = self._plan(settings, self._roster, resources), []
        elif misfits := (plan := plan_for(members[: settings.workers])).misfits:
            plan = plan_for(members)  # Rather keep more workers than asked for than fail searches.
        seated = [member for member in members if member.ready and member.name in plan.blocks]
        for member in seated:
            member.hold(plan.blocks[member.name], plan.memory_bytes[member.name], int(settings.cache_mb * 1e6))
        # Clients go by the old roster until the new one is warm. Its workers leave once those searches are over.
        loaded = all(member.loaded for member in seated)
        if loaded and seated and plan.roster != self._roster:
            self._roster, self._seated = plan.roster, time.monotonic()
        with self._lock:
            drained = all(issued > self._seated for issued, _ in self._tickets.values())
        needed = {*plan.blocks, *(seat.worker for seat in self._roster.seats)}
        for member in members[settings.workers :]:
            if member.name not in needed and (drained if member.ready else now - member.hired > RETRY_S):
                staff.dismiss(member)

        problems = [*self._unreadable, *misfits, *(problem for member in members for problem in member.problems)]
        workers = tuple(self._worker_status(member, plan) for member in staff.members)
        return ClusterStatus(
            settings,
            settled=loaded and not starting and bool(seated or problems),
            indexes=self._index_status(workers),
            workers=workers,
            problems=tuple({str(problem): problem for problem in problems}.values()),
        )

    def _worker_status(self, member: Member, plan: _Plan) -> WorkerStatus:
        vitals = member.pulse.vitals
        states = {
            "refused": member.refusal,
            "pending": not vitals,
            "silent": not member.ready,
            "serving": member.ready and member.seat in self._roster.seats,
            "leaving": member.orders[0] and member.name not in plan.blocks,
            "loading": True,
        }
        return WorkerStatus(
            member.name,
            next(state for state, holds in states.items() if holds),
            vitals.get("host"),
            vitals.get("pid"),
            tuple(shard_name(shard) for block in member.orders[0] if member.loaded for shard in block.shards),
            vitals.get("memory_bytes", 0),
            vitals.get("cache_bytes", 0),
        )

    def _index_status(self, workers: tuple[WorkerStatus, ...]) -> tuple[IndexStatus, ...]:
        copies = Counter(shard for worker in workers if worker.state == "serving" for shard in worker.shards)
        return tuple(
            IndexStatus(
                location,
                manifest.version,
                manifest.references,
                len(manifest.shards),
                min((copies[shard_name(shard.group)] for shard in manifest.shards), default=0),
            )
            for location, manifest in self._manifests.items()
        )
