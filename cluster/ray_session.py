"""Start or join Ray without the connections that it would make by default."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from unittest.mock import patch

from outsole.engine.errors import ClusterError

LOCAL = "local"
#: Ray reads these when it is imported, and its child processes inherit them.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Under `uv run`, Ray would upload the working directory, evidence included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    # At Ray's low default priority, a search all but stops while anything else keeps the cores busy.
    "RAY_worker_niceness": "0",
}
#: Despite its name, this keeps an instance on loopback on every system.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
OBJECT_STORE_BYTES = 1 << 30

#: The address of each open session; they share one connection.
_sessions: list[str] = []
_connection = ExitStack()


def _connect(address: str, stack: ExitStack) -> None:
    stack.enter_context(patch.dict(os.environ, ENVIRONMENT | (LOOPBACK_ONLY if address == LOCAL else {})))
    import ray
    from ray._private import node, ray_constants

    if ray.is_initialized():
        raise ClusterError("This process is already connected to Ray. Call ray.shutdown() first.")
    # The caller may have imported Ray before the environment was set.
    stack.enter_context(patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    stack.callback(ray.shutdown)
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address != LOCAL:
        ray.init(address, **quiet)
        return
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # The API server asks cloud metadata addresses where it runs, even with usage statistics off.
    with patch.object(node.Node, "start_api_server"):
        ray.init(LOCAL, include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES, **quiet)


@contextmanager
def session(address: str) -> Iterator[ModuleType]:
    """Ray, connected to the cluster at `address`, or to an embedded one if that is "local"."""
    if _sessions and _sessions[0] != address:
        raise ClusterError(f"This process already uses the cluster '{_sessions[0]}'. Close its searchers first.")
    _sessions.append(address)
    try:
        if len(_sessions) == 1:
            try:
                _connect(address, _connection)
            except ClusterError:
                raise
            except Exception as error:
                raise ClusterError(
                    f"Ray did not start or answer at '{address}' ({str(error).strip() or type(error).__name__}). "
                    "Check the address and the token, or search without --cluster."
                ) from error
        yield sys.modules["ray"]
    finally:
        _sessions.pop()
        if not _sessions:
            _connection.close()
