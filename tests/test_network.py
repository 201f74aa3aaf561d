"""Watch every socket call of the product and its child processes.

They run in a network namespace of their own. Its one outward interface leads nowhere, but gives Ray an
address that it would choose, and listen on, if it were let.
"""

import ipaddress
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import SCALE, needs
from nodes import RAY_NODE

import outsole

THREE_NODES = Path(__file__).with_name("three_nodes.py")

NAMESPACE = """
ip link set lo up && ip link add out type veth peer name void && ip addr add 192.0.2.2/24 dev out &&
ip link set out up && ip link set void up && ip route add default via 192.0.2.1 && exec "$@"
"""
IN_NAMESPACE = ["unshare", "--map-root-user", "--net", "sh", "-c", NAMESPACE, "sh"]
CALL = re.compile(r"\b(bind|connect|sendto|sendmsg|sendmmsg)\(")
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


@pytest.fixture
def namespaces():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    allowed = tools and not subprocess.run([*IN_NAMESPACE, "true"], capture_output=True).returncode
    needs(allowed, "Linux network namespaces, iproute2 and strace")


@pytest.fixture
def watched(namespaces, tmp_path):
    """Runs Python, and returns each (call, address) on an internet socket."""

    def watch(*arguments):
        trace = ["strace", "--seccomp-bpf", "-f", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-s", "0"]
        command = [*IN_NAMESPACE, *trace, "-o", tmp_path / "trace", sys.executable, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        lines = (tmp_path / "trace").read_text().splitlines()
        return {
            (call[1], v4 or v6) for line in lines if (call := CALL.search(line)) for v4, v6 in ADDRESS.findall(line)
        }

    return watch


def beyond_loopback(calls):
    return {call for call in calls if not ipaddress.ip_address(call[1].removeprefix("::ffff:")).is_loopback}


def test_the_watch_sees_a_child_that_listens_or_connects_beyond_loopback(watched):
    child = "import socket; s = socket.create_server(('', 7000)); socket.create_connection(('192.0.2.2', 7000))"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    assert beyond_loopback(watched("-c", code)) == {("bind", "0.0.0.0"), ("connect", "192.0.2.2")}


def test_building_and_searching_use_no_network(watched, data, probe, tmp_path):
    assert not watched("-m", "outsole", "index", "build", data / "references", tmp_path / "index", "--ppcm", 20)
    assert not watched("-m", "outsole", "search", tmp_path / "index", probe, "--ppcm", 20)


@pytest.mark.parametrize("preamble", ["pass", "import ray"])
def test_ray_stays_on_loopback(watched, index, probe, preamble):
    code = f"""
import sys, time, outsole
{preamble}
with outsole.Searcher(sys.argv[1], cluster="local") as searcher:
    assert searcher.search(sys.argv[2], outsole.Scale(20), upright=True).hits
    time.sleep(5)  # for Ray's background reports
"""
    calls = watched("-c", code, index, probe)
    assert {"bind", "connect"} <= {call for call, _ in calls}
    assert not beyond_loopback(calls)


def test_a_deployed_head_serves_a_client_with_the_token_and_calls_no_one(watched, index, searcher, probe, tmp_path):
    code = """
import os, socket, subprocess, sys, time
script, state, index, probe, expected = sys.argv[1:]
os.environ.update(RAY_AUTH_TOKEN="a-long-secret", XDG_STATE_HOME=state)
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
head = subprocess.Popen([script, "head", "192.0.2.2", "--port", "6400"], stdout=subprocess.PIPE, text=True)
try:
    next(line for line in head.stdout if "Ray runtime started" in line)
    search = ["outsole", "search", index, probe, "--ppcm=20", "--upright", "--format=csv", "--cluster=192.0.2.2:6400"]
    assert expected in subprocess.run(search, stdout=subprocess.PIPE, text=True, check=True).stdout
    refused = subprocess.run(search, env=os.environ | {"RAY_AUTH_TOKEN": "wrong"}, capture_output=True, text=True)
    assert refused.returncode == 1 and "token" in refused.stderr and "Traceback" not in refused.stderr, refused.stderr
finally:
    head.terminate()
    head.wait()
# Any packet for the outside would first have asked for the gateway.
assert b"192.0.2.1 " not in subprocess.check_output(["ip", "neigh"])
"""
    best = searcher.search(probe, SCALE, upright=True).hits[0]
    calls = watched("-c", code, RAY_NODE, tmp_path, index, probe, f",1,{best.id},{best.score},")
    # A networked Ray finds its own address by aiming a UDP socket at 8.8.8.8, on which it sends nothing.
    addresses = {address.removeprefix("::ffff:") for _, address in beyond_loopback(calls - {("connect", "8.8.8.8")})}
    assert addresses <= {"192.0.2.2", "0.0.0.0", "::"}


def test_a_standing_cluster_stays_on_loopback_and_up_restores_it_after_its_head_is_lost(
    watched, soles, fragment, tmp_path
):
    code = """
import sys, outsole
from outsole.cluster import dispatch, local_head, ray_session
index, probe = sys.argv[1:]
def search():
    return searcher.search(probe, outsole.Scale(20), upright=True).hits
try:
    outsole.cluster_up(index, workers=1)
    with outsole.Searcher(index, cluster="local") as searcher:
        right = search()
        local_head.stop()  # kill -9
        ray_session.DEADLINE_S = dispatch.DEADLINE_S = 3
        for cause in ("run `outsole cluster up`", "No outsole cluster is up"):
            try:
                sys.exit(f"With no head, a search gave {search()}")
            except outsole.ClusterError as error:
                assert cause in str(error), error
        ray_session.DEADLINE_S = dispatch.DEADLINE_S = 120
        outsole.cluster_up(index, workers=1)
        assert search() == right
finally:
    outsole.cluster_down()
assert not local_head.address()
"""
    outsole.build_index(soles[0], tmp_path / "index", SCALE)
    assert not beyond_loopback(watched("-c", code, tmp_path / "index", fragment))


def test_three_nodes_answer_rightly_while_an_actor_and_a_node_are_killed_and_one_is_cut_off(namespaces):
    needs(shutil.which("weed"), "SeaweedFS's `weed` on the PATH")
    done = subprocess.run([sys.executable, THREE_NODES, "--short"], capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert (report["not_right"], len(report["faults"])) == ([], 3)
