"""Start or join Ray without the connections that it would make by default, and never wait on it for long."""

import ipaddress
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Lock, Thread
from types import ModuleType
from typing import Any, TypeVar
from unittest.mock import patch

from outsole.cluster import local_head
from outsole.engine.errors import ClusterError, OutsoleError

Result = TypeVar("Result")

LOCAL = "local"
NAMESPACE = "outsole"
#: A search fails when the head, or every worker that could take some shard, has been silent for this long.
DEADLINE_S = 25.0
#: Ray reads these when it is imported, and its child processes inherit them.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Under `uv run`, Ray would upload the working directory, evidence included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    # A call that comes after we have left would start a Ray with none of these precautions.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    # At Ray's low default priority, a search all but stops while anything else keeps the cores busy.
    "RAY_worker_niceness": "0",
    # Ray would end this whole process a minute after it has lost the head.
    "RAY_gcs_rpc_server_reconnect_timeout_s": str(10**8),
}
#: Despite its name, this keeps an instance on loopback on every system.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
OBJECT_STORE_BYTES = 1 << 30
EXPOSED = "listens beyond loopback without authentication. Start Ray with RAY_AUTH_MODE=token, as deploy/ray-node does."

#: Leaving takes a moment, but most of a minute if the head is silent. It then goes on in the background.
LEAVE_S = 2.0

#: The address of each open session; they share one connection.
_sessions: list[str] = []
_connection = ExitStack()
_lock = Lock()
#: While this is set the connection takes no new session, so that it can end and be made anew.
_lost = Event()
#: This is set except while the last connection is still being left.
left = Event()
left.set()


class HeadLostError(ClusterError):
    def __init__(self, cause: str = "did not answer in time") -> None:
        super().__init__(
            f"The cluster's head {cause}, so there is no result. "
            "Start it again if need be, then run `outsole cluster up`."
        )


def other_release(who: str, theirs: str, ours: str) -> ClusterError:
    return ClusterError(
        f"{who} runs outsole {theirs}, not {ours}, and is refused. "
        "Install one release everywhere, then run `outsole cluster down` and `up`."
    )


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def exposed() -> bool:
    """In a process that Ray has started: whether anyone on the network could run code on this node."""
    import ray
    from ray._private.authentication.authentication_utils import is_token_auth_enabled

    return not is_token_auth_enabled() and not is_loopback(ray.util.get_node_ip_address())


def answer(future: "Future[Result]") -> Result:
    """The result of a call to the head, or to the coordinator there."""
    from ray.exceptions import RayError

    try:
        return future.result(DEADLINE_S)
    except TimeoutError:
        _lost.set()
        raise HeadLostError from None
    except RayError as error:
        if isinstance(cause := getattr(error, "cause", None), OutsoleError):
            raise cause from None
        raise HeadLostError(f"no longer runs outsole's service ({type(error).__name__})") from error


def promptly(function: Callable[[], Result]) -> Result:
    """For Ray's own calls to the head, which would wait for ever."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return answer(future)


def working_nodes(ray: ModuleType) -> list[str]:
    """Those with processors for Ray, or failing that all."""
    nodes = [node for node in promptly(ray.nodes) if node["Alive"]]
    return [node["NodeID"] for node in [node for node in nodes if node["Resources"].get("CPU")] or nodes]


def _leave(ray: ModuleType) -> None:
    def run() -> None:
        try:
            ray.shutdown()
        finally:
            left.set()

    left.clear()
    Thread(target=run, daemon=True).start()
    left.wait(LEAVE_S)


def _connect(address: str, stack: ExitStack) -> None:
    if not left.wait(DEADLINE_S / 2):
        raise HeadLostError
    _lost.clear()
    ours = address in (LOCAL, local_head.address())
    stack.enter_context(patch.dict(os.environ, ENVIRONMENT | (LOOPBACK_ONLY if ours else {})))
    host, _, port = address.rpartition(":")
    if port.isdecimal():  # Ray would try for minutes.
        socket.create_connection((host.strip("[]"), int(port)), 5).close()
    elif address not in (LOCAL, "auto"):
        raise ClusterError(f"'{address}' is no cluster's address. Give 'local', or the head's HOST:PORT.")
    import ray
    from ray._private import node, ray_constants, worker

    if ray.is_initialized():
        raise ClusterError("This process is already connected to Ray. Call ray.shutdown() first.")
    # The caller may have imported Ray before the environment was set.
    stack.enter_context(patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    # Ray reports a lost node on standard output, in the midst of our JSON.
    stack.enter_context(patch.object(worker, "print_to_stdstream", lambda *_, **__: None))
    if ours:
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False, "namespace": NAMESPACE}
    if address != LOCAL:
        stack.callback(_leave, ray)
        promptly(lambda: ray.init(address, **options))
        return
    stack.callback(ray.shutdown)
    # The API server asks cloud metadata addresses where it runs, even with usage statistics off.
    with patch.object(node.Node, "start_api_server"):
        ray.init(LOCAL, include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES, **options)


@contextmanager
def session(address: str) -> Iterator[ModuleType]:
    """Ray, connected to the cluster at `address`.

    "local" is the one that `cluster up` has started on this machine, or else an embedded one for this session.
    """
    with _lock:
        if address == LOCAL and LOCAL not in _sessions:
            address = local_head.address() or LOCAL
        if _sessions and _sessions[0] != address:
            raise ClusterError(f"This process already uses the cluster '{_sessions[0]}'. Close its searchers first.")
        if _sessions and _lost.is_set():
            raise HeadLostError
        if not _sessions:
            try:
                _connect(address, _connection)
            except BaseException as error:
                _connection.close()
                if type(error) is ClusterError or not isinstance(error, Exception):
                    raise
                cause = "timed out" if isinstance(error, HeadLostError) else str(error).strip() or type(error).__name__
                raise ClusterError(
                    f"Ray did not start or answer at '{address}' ({cause}). "
                    "Check the address and the token, that the head is running, and that this machine is a node."
                ) from error
        _sessions.append(address)
    try:
        yield sys.modules["ray"]
    finally:
        with _lock:
            _sessions.pop()
            if not _sessions:
                _connection.close()
