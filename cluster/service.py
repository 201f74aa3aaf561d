"""`cluster up`, `status` and `down`: named actors that stay warm for many clients."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

from outsole.cluster import local_head
from outsole.cluster.coordinator import CYCLE_S, NAME, Coordinator
from outsole.cluster.metrics import TOKEN_VARIABLE
from outsole.cluster.ray_session import LOCAL, NAMESPACE, answer, other_release, promptly, session, working_nodes
from outsole.cluster.settings import ClusterStatus, Settings
from outsole.engine.errors import ClusterError, InputError
from outsole.index_builder.folders import StrPath
from outsole.index_builder.store import open_store
from outsole.index_builder.versions import read_manifest, release

#: How long workers may take to start and load, by default.
WAIT_S = 600.0
#: It lives on the head, and so fails only with it. Calls wait while it restarts.
COORDINATOR = {
    "name": NAME,
    "namespace": NAMESPACE,
    "lifetime": "detached",
    "get_if_exists": True,
    "num_cpus": 0,
    "resources": {"node:__internal_head__": 0.001},
    "max_restarts": -1,
    "max_task_retries": -1,
}


def call(coordinator: Any, method: str, *arguments: Any) -> Any:
    return answer(getattr(coordinator, method).remote(*arguments).future())


def find_coordinator(ray: ModuleType) -> Any:
    """Or None."""
    try:
        coordinator = promptly(lambda: ray.get_actor(NAME, NAMESPACE))
    except ValueError:
        return None
    if (theirs := call(coordinator, "release")) != release():
        raise other_release("The cluster's coordinator", theirs, release())
    return coordinator


def settle(status: Callable[[], ClusterStatus], wait_s: float = WAIT_S) -> ClusterStatus:
    """Wait until the cluster has done what it can. Raises if it has a problem, or serves nothing."""
    deadline = time.monotonic() + wait_s
    while not (now := status()).settled and time.monotonic() < deadline:
        time.sleep(CYCLE_S / 2)
    if now.problems:
        raise type(now.problems[0])("\n".join(map(str, now.problems)))
    if not any(worker.state == "serving" for worker in now.workers):
        raise ClusterError(
            f"No worker was ready within {wait_s:g} s. They stay pending: see `outsole cluster status`, and check "
            f"that some node has {now.settings.cpus:g} CPU free."
        )
    return now


def _not_up(cluster: str) -> ClusterError:
    where = "on this machine" if cluster == LOCAL else f"at {cluster}"
    return ClusterError(f"No outsole cluster is up {where}. Start one with `outsole cluster up INDEX`.")


def running_address(cluster: str) -> str:
    if not (address := local_head.address() if cluster == LOCAL else cluster):
        raise _not_up(cluster)
    return address


def cluster_up(index: StrPath, *, cluster: str = LOCAL, wait_s: float = WAIT_S, **settings: Any) -> ClusterStatus:
    """Serve `index`, beside any others, on this machine or on the Ray cluster at an address.

    `settings` are fields of `Settings`. Those that are left out or None stay as they are.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    for name in ("workers", "replicas", "max_searches"):
        if given.get(name, 1) < 1:
            raise InputError(f"{name} is {given[name]}. Give 1 or more.")
    store = open_store(index)
    read_manifest(store)
    address = local_head.start() if cluster == LOCAL else cluster
    with session(address) as ray:
        actor = ray.remote(Coordinator)
        coordinator = find_coordinator(ray) or promptly(lambda: actor.options(**COORDINATOR).remote(lasting=True))
        if not (old := call(coordinator, "status").settings).indexes:
            # On this machine there is no autoscaler to tell, and any number of workers may share the cores.
            old = Settings(workers=max(2, len(working_nodes(ray))), cpus=0 if address == local_head.address() else 1)
        new = replace(old, indexes=old.indexes | {store.location: None}, **given)
        if given.get("replicas", 1) > new.workers:
            raise InputError(f"{new.replicas} replicas need as many workers, not {new.workers}. Give more --workers.")
        call(coordinator, "configure", new, os.environ.get(TOKEN_VARIABLE))
        return replace(settle(lambda: call(coordinator, "status"), wait_s), address=address)


def cluster_status(*, cluster: str = LOCAL) -> ClusterStatus:
    address = running_address(cluster)
    with session(address) as ray:
        if not (coordinator := find_coordinator(ray)) or not (status := call(coordinator, "status")).settings.indexes:
            raise _not_up(cluster)
        return replace(status, address=address)


def cluster_down(index: StrPath | None = None, *, cluster: str = LOCAL) -> bool:
    """Stop serving `index`, or all. Returns whether there was anything to stop.

    With the last index the actors go, and so does a Ray that `cluster_up` has started.
    """
    if index is not None:
        settings, location = cluster_status(cluster=cluster).settings, open_store(index).location
        if location not in settings.indexes:
            raise InputError(f"The cluster does not serve {location}, but {', '.join(settings.indexes)}.")
        if others := {other: version for other, version in settings.indexes.items() if other != location}:
            with session(running_address(cluster)) as ray:
                call(find_coordinator(ray), "configure", replace(settings, indexes=others))
            return True
    if cluster in (LOCAL, local_head.address()):
        return local_head.stop()
    with session(cluster) as ray:
        return promptly(lambda: _dismiss_all(ray))


def _dismiss_all(ray: ModuleType) -> bool:
    """By name alone, so that it works on the actors of any release. The coordinator goes first, or it would hire."""
    from ray.experimental import internal_kv

    internal_kv._internal_kv_del(NAME, namespace=NAMESPACE)
    found = False
    while names := sorted(ray.util.list_named_actors()):
        found = True
        for name in names:
            with suppress(ValueError):
                ray.kill(ray.get_actor(name, NAMESPACE))
        time.sleep(CYCLE_S)
    return found
