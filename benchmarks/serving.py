"""What HTTP adds to a warm search, and eight users at once. Run it when nothing else runs."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import httpx

import outsole
from benchmarks.common import SCALE, fid300_labels, markdown

USERS = 8


def _ms(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def _measure(searcher: outsole.Searcher, api: httpx.Client, probes: list[Path]) -> None:
    def python(probe: Path) -> list[tuple[str, float]]:
        return [(hit.id, hit.score) for hit in searcher.search(probe, SCALE, upright=True).hits]

    def http(probe: Path) -> list[tuple[str, float]]:
        upload = api.post("uploads", params={"name": probe.name}, content=probe.read_bytes()).json()["upload"]
        asked = {"upload": upload, "gallery": "soles", "scale": {"ppcm": SCALE.ppcm}, "upright": True}
        return [(hit["id"], hit["score"]) for hit in api.post("searches", json=asked).json()["hits"]]

    expected = list(map(python, probes))
    assert list(map(http, probes)) == expected
    times = [[_ms(partial(way, probe)) for way in (python, http)] for probe in probes * 2]
    direct, served = map(statistics.median, zip(*times, strict=True))
    added, started = statistics.median(after - before for before, after in times), time.perf_counter()
    with ThreadPoolExecutor(USERS) as users:
        assert list(users.map(http, probes[:USERS])) == expected[:USERS]
    header = ["Python", "HTTP, with the upload", "Added", "Allowed", f"{USERS} users at once, all answered in"]
    row = [direct, served, added, max(30, direct / 10), 1000 * (time.perf_counter() - started)]
    click.echo(markdown(header, [[f"{value:.0f} ms" for value in row]]))


@click.command(help=__doc__)
@click.argument("index", type=click.Path(exists=True))
def main(index: str) -> None:
    with tempfile.TemporaryDirectory() as data, outsole.Searcher(index) as searcher:
        command = [sys.executable, "-m", "outsole", "serve", f"soles={index}", "--port", "0", "--data", data]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            try:
                url = server.stdout.readline().split()[1]
                with httpx.Client(base_url=f"{url}/api", timeout=120, trust_env=False) as api:
                    _measure(searcher, api, [probe for probe, _ in fid300_labels()[::15]])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
