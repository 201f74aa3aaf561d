"""Search on Ray: with the workers of `cluster up` if they serve the index, and otherwise with workers of our own."""

import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from secrets import token_hex
from threading import Lock
from typing import Any, ClassVar
from weakref import WeakSet

from outsole.cluster.coordinator import CYCLE_S, Coordinator, View
from outsole.cluster.dispatch import Round, SilenceError
from outsole.cluster.fleet import Crew
from outsole.cluster.placement import place
from outsole.cluster.pulse import Pulse
from outsole.cluster.ray_session import DEADLINE_S, HeadLostError, answer, promptly, session, working_nodes
from outsole.cluster.service import call, find_coordinator, running_address, settle
from outsole.cluster.settings import Settings
from outsole.engine.errors import ClusterError
from outsole.index_builder.manifest import Manifest

#: Each worker runs its kernels on every core of its node; a second one fills the first one's pauses.
WORKERS_PER_NODE = 2
RENEW_S = 0.5


class _Link:
    """A connection to a coordinator. It stays open until its fleet and the last search on it have left."""

    def __init__(self, address: str, location: str) -> None:
        self.users, self.pulses = 0, dict[str, Pulse]()
        with ExitStack() as stack:
            self.ray = stack.enter_context(session(address))
            self._shared = find_coordinator(self.ray)
            self.is_shared = self._shared is not None and location in call(self._shared, "status").settings.indexes
            self.cleanup = stack.pop_all()

    def hire(self, settings: Settings) -> None:
        self._own = promptly(lambda: Coordinator(lasting=False))
        self.cleanup.callback(self._own.close)
        self._own.configure(settings)
        settle(self._own.status)

    def send(self, method: str, *arguments: Any) -> Future:
        if self.is_shared:
            return getattr(self._shared, method).remote(*arguments).future()
        future: Future = Future()
        future.set_result(getattr(self._own, method)(*arguments))
        return future

    def workers(self, view: View) -> dict[str, Pulse]:
        """Searches share what they learn of each worker's silence."""
        return {name: self.pulses.setdefault(name, Pulse(actor)) for name, actor in view.actors.items()}


class _RayCrew:
    def __init__(self, link: _Link, ticket: str, view: View, location: str, manifest: Manifest) -> None:
        self._link, self._ticket, self._pulses = link, ticket, link.workers(view)
        self.hands, self._holders = place(location, manifest, view.roster)
        self._renewal: Future | None = None
        self._renewed, self.failovers = time.monotonic(), 0

    def _workers(self) -> dict[str, Pulse]:
        """Those that the search began with, and any that have joined since."""
        if self._renewal and self._renewal.done():
            if not self._renewal.exception():
                self._pulses = self._link.workers(self._renewal.result()) | self._pulses
            self._renewal = None
        if not self._renewal and time.monotonic() - self._renewed > RENEW_S:
            self._renewal, self._renewed = (
                self._link.send("renew", self._ticket, set(self._link.pulses)),
                time.monotonic(),
            )
        return self._pulses

    def share(self, probe: Any) -> Any:
        try:
            return self._link.ray.put(probe)
        except (OSError, self._link.ray.exceptions.RayError) as error:
            raise HeadLostError(f"or this machine's node is gone or full ({type(error).__name__})") from error

    def ask(self, method: str, probe: Any, jobs: Mapping[int, Any], option: Any) -> dict[int, Any]:
        blocks = {hand: self.hands[hand].block for hand in jobs}

        def send(worker: Pulse, hands: list[int]) -> Future:
            own = [blocks[hand] for hand in hands], [jobs[hand] for hand in hands]
            return worker.actor.ask.remote(method, probe, *own, option).future()

        one = Round(blocks, self._holders, self._workers, send)
        answers = one.run()
        self.failovers += one.failovers
        return answers


class RayFleet:
    """After the head or the workers have been silent, the next search connects anew."""

    #: They share one connection to Ray, which ends only when all have let go.
    _open: ClassVar[WeakSet["RayFleet"]] = WeakSet()

    def __init__(self, location: str, version: int | None, address: str, workers: int | None) -> None:
        self._location, self._version, self._address, self._workers = location, version, address, workers
        self._link: _Link | None = None
        self._failure: ClusterError | None = None
        self._was_shared, self._connecting, self._lock = False, Lock(), Lock()
        self._open.add(self)

    def _connect(self, manifest: Manifest) -> _Link:
        link = _Link(running_address(self._address) if self._was_shared else self._address, self._location)
        try:
            if self._was_shared and not link.is_shared:
                raise ClusterError(f"The cluster no longer serves {self._location}. Run `outsole cluster up`.")
            if not link.is_shared:
                workers = self._workers or WORKERS_PER_NODE * len(working_nodes(link.ray))
                workers, indexes = max(1, min(workers, len(manifest.shards))), {self._location: self._version}
                link.hire(Settings(indexes, workers, replicas=1, cpus=0, max_searches=sys.maxsize, metrics=""))
        except BaseException:
            link.cleanup.close()
            raise
        self._was_shared = link.is_shared
        return link

    def _join(self, manifest: Manifest) -> _Link:
        earlier = self._failure
        with self._connecting:
            with self._lock:
                if self._link:
                    self._link.users += 1
                    return self._link
            if self._failure and self._failure is not earlier:
                raise self._failure  # Those who have waited for one attempt do not each make another.
            try:
                link = self._connect(manifest)
            except ClusterError as error:
                self._failure = error
                raise
            link.users, self._link = 2, link
            return link

    def _leave(self, link: _Link | None) -> None:
        if link:
            with self._lock:
                link.users -= 1
                last = not link.users
            if last:
                link.cleanup.close()

    @contextmanager
    def _linked(self, manifest: Manifest) -> Iterator[_Link]:
        link = None
        try:
            yield (link := self._join(manifest))
        except HeadLostError:
            for fleet in list(self._open):
                fleet.close()
            raise
        except SilenceError:
            self.close()
            raise
        finally:
            self._leave(link)

    def keep(self, manifest: Manifest) -> None:
        """The coordinator follows the index by itself."""
        with self._linked(manifest):
            pass

    @contextmanager
    def crew(self, manifest: Manifest) -> Iterator[Crew]:
        with self._linked(manifest) as link:
            ticket, started = token_hex(8), time.monotonic()
            # A coordinator that has just restarted has no roster yet.
            while not (view := answer(link.send("admit", ticket, set(link.pulses)))).roster.seats:
                if time.monotonic() - started > DEADLINE_S:
                    raise SilenceError("The cluster has no worker that is ready. See `outsole cluster status`.")
                time.sleep(CYCLE_S)
            crew, answered = _RayCrew(link, ticket, view, self._location, manifest), False
            try:
                yield crew
                answered = True
            finally:
                link.send("finish", ticket, answered, time.monotonic() - started, crew.failovers)

    def close(self) -> None:
        with self._lock:
            link, self._link = self._link, None
        self._leave(link)
