"""Watch every socket call of the product and its child processes.

They run in a network namespace of their own. Its one outward interface leads nowhere, but gives Ray an
address that it would choose, and listen on, if it were let.
"""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import pytest

NAMESPACE = """
ip link set lo up && ip link add out type veth peer name void && ip addr add 192.0.2.2/24 dev out &&
ip link set out up && ip link set void up && ip route add default via 192.0.2.1 && exec "$@"
"""
IN_NAMESPACE = ["unshare", "--map-root-user", "--net", "sh", "-c", NAMESPACE, "sh"]
CALL = re.compile(r"\b(bind|connect|sendto|sendmsg|sendmmsg)\(")
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


@pytest.fixture
def watched(tmp_path):
    """Runs Python, and returns each (call, address) on an internet socket."""
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    if not tools or subprocess.run([*IN_NAMESPACE, "true"], capture_output=True).returncode:
        assert not os.environ.get("CI"), "CI must be able to run this test"
        pytest.skip("needs Linux network namespaces, iproute2 and strace")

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
