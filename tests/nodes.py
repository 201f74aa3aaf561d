"""Up to three Ray nodes on one machine, each with a network of its own. benchmarks/cluster.py uses them too."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

import outsole

RAY_NODE = Path(__file__).parents[1] / "deploy/ray-node"
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
HOSTS = HEAD, SECOND, THIRD = "192.0.2.11", "192.0.2.12", "192.0.2.13"
ADDRESS = f"{HEAD}:6379"
NETWORK = f"""
mount -t tmpfs run /run; ip link set lo up
ip link add switch type bridge; ip addr add {HEAD}/24 dev switch; ip link set switch up
ip route add default via 192.0.2.1
for host in {SECOND} {THIRD}; do
    ip netns add $host; ip link add to-$host type veth peer name eth0 netns $host
    ip link set to-$host master switch up
    ip -n $host addr add $host/24 dev eth0; ip -n $host link set eth0 up; ip -n $host link set lo up
    ip -n $host route add default via 192.0.2.1
done
"""


def isolate():
    """Run this program again in new namespaces, where it reaches no network and can leave no process behind."""
    if os.environ.get("RAY_TMPDIR") == "/run" and os.getppid() == 1:
        return
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith("AWS_") and "proxy" not in name.lower()
    }
    variables |= {"RAY_AUTH_TOKEN": "a-long-secret", "XDG_STATE_HOME": "/run", "RAY_TMPDIR": "/run"}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # The shell stays as the first process, to collect the orphans of killed nodes.
    script = f'{NETWORK}"$@"; exit'
    os.execvpe("unshare", [*ISOLATED, "sh", "-ec", script, "sh", sys.executable, *sys.orig_argv[1:]], variables)


def start(host, cpus=1, core=None):
    """With `core`, the node runs on that processor alone."""
    role = ["head", host] if host == HEAD else ["worker", host, ADDRESS]
    inside = ["ip", "netns", "exec", host] * (host != HEAD) + ["taskset", "-c", str(core)] * (core is not None)
    command = [*inside, RAY_NODE, *role, "--num-cpus", str(cpus), "--object-store-memory", "500000000"]
    node = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert any("Ray runtime started" in line for line in node.stdout)
    return node


def kill(node):
    for process in (*psutil.Process(node.pid).children(recursive=True), node):
        os.kill(process.pid, signal.SIGKILL)


def cut_off(host):
    subprocess.run(["ip", "link", "set", f"to-{host}", "down"], check=True)


def until(condition):
    """How long it took."""
    started = time.time()
    while not condition():
        assert time.time() < started + 600, outsole.cluster_status(cluster=ADDRESS)
        time.sleep(0.25)
    return time.time() - started


def serving():
    """The serving workers, if they have two copies of every shard between them."""
    status = outsole.cluster_status(cluster=ADDRESS)
    return [worker for worker in status.workers if worker.state == "serving" and status.indexes[0].copies >= 2]
