"""The Ray that `cluster up` leaves running on this machine: the embedded one, in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from outsole.engine.errors import ClusterError

START_S, STOP_S = 120, 15


def _path(suffix: str) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / f"outsole/cluster.{suffix}"


def _state() -> tuple[str | None, list[psutil.Process]]:
    """The address if all is well, and those of its vital processes that are alive."""
    try:
        state = json.loads(_path("json").read_text())
    except (FileNotFoundError, ValueError):
        return None, []
    alive = []
    for pid, created in state["processes"]:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            # The number may be another's by now. The time of its start shifts a little when the clock is set.
            if abs(process.create_time() - created) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return state["address"] if len(alive) == len(state["processes"]) else None, alive


def address() -> str | None:
    return _state()[0]


def stop() -> bool:
    """Whether there was anything to stop."""
    vital = _state()[1]
    processes = set(vital)
    for process in vital:
        with suppress(psutil.Error):
            processes.update(process.children(recursive=True))
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + STOP_S
    while _state()[1] and time.monotonic() < deadline:
        time.sleep(0.05)
    _path("json").unlink(missing_ok=True)
    return bool(vital)


def start() -> str:
    """The address, whether or not it was running."""
    _path("log").parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_path("lock")):
        if running := address():
            return running
        stop()
        with _path("log").open("wb") as log:
            command = [sys.executable, "-m", __name__]
            head = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=Path.home(), start_new_session=True
            )
        deadline = time.monotonic() + START_S
        while not (running := address()):
            if head.poll() is not None or time.monotonic() > deadline:
                head.kill()
                raise ClusterError(f"Ray did not start on this machine. See {_path('log')}.")
            time.sleep(0.1)
        return running


def _serve() -> None:
    from outsole.cluster.ray_session import LOCAL, session

    with session(LOCAL) as ray:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        me = psutil.Process()
        vital = [me, *(child for child in me.children() if child.name().startswith(("gcs_server", "raylet")))]
        processes = [(process.pid, process.create_time()) for process in vital]
        _path("json").write_text(json.dumps({"address": ray.get_runtime_context().gcs_address, "processes": processes}))
        while address():
            time.sleep(1)


if __name__ == "__main__":
    _serve()
