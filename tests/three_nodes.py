"""Three Ray nodes and an S3 server in network namespaces, searched by eight clients while things fail.

python tests/three_nodes.py            # 500 searches or more, each client a process
python tests/three_nodes.py --short    # as the tests run it
"""

import json
import multiprocessing
import multiprocessing.dummy
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import nodes
import seaweed
from nodes import ADDRESS, HEAD, HOSTS, SECOND, THIRD, serving, until
from PIL import Image

import outsole
from outsole.engine.synth import cases

INDEX, SCALE = f"s3://{seaweed.BUCKET}/index", outsole.Scale(20)
CLIENTS, REFERENCES, SHARDS = 8, 18, 6


def answer(searcher, probe):
    result = searcher.search(probe, SCALE, upright=True, top=REFERENCES)
    return [(hit.id, hit.score, hit.pose) for hit in result.hits]


def client(number, right, log, stop, pause_s):
    with outsole.Searcher(INDEX, cluster=ADDRESS) as searcher:
        while not stop.wait(pause_s):
            number += 1
            probe, started = list(right)[number % len(right)], time.time()
            try:
                outcome = "right" if answer(searcher, probe) == right[probe] else "wrong"
            except Exception as error:
                outcome = repr(error)
            with log.open("a") as file:
                print(json.dumps([started, time.time(), outcome]), file=file)


def run(folder, short):
    for number in range(REFERENCES):
        sole = Image.fromarray(cases.reference(1, number // 3)).crop(
            (72, 96 + number % 3 * 120, 168, 192 + number % 3 * 120)
        )
        sole.save(folder / f"gallery/{number}.png")
        sole.crop((20, 20, 68, 68)).save(folder / f"{number}.png")
    started = {host: nodes.start(host) for host in HOSTS}
    outsole.build_index(folder / "gallery", INDEX, SCALE, shards=SHARDS, cluster=None if short else ADDRESS)
    with outsole.Searcher(INDEX) as here:
        right = {probe: answer(here, probe) for probe in sorted(folder.glob("*.png"))[:6]}
    workers = outsole.cluster_up(INDEX, cluster=ADDRESS, workers=3, replicas=2).workers
    assert sorted(worker.host for worker in workers) == sorted(HOSTS)

    kind, log = multiprocessing.dummy if short else multiprocessing.get_context("spawn"), folder / "searches"
    stop = kind.Event()
    clients = [kind.Process(target=client, args=(n, right, log, stop, 4 if short else 1)) for n in range(CLIENTS)]
    log.touch()

    def searches():
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

    def search_on(count):
        goal = len(searches()) + count
        until(lambda: len(searches()) >= goal)

    faults = {
        "actor killed": (HEAD, lambda victim: os.kill(victim.pid, signal.SIGKILL)),
        "node killed": (SECOND, lambda _: nodes.kill(started[SECOND])),
        "node cut off": (THIRD, lambda _: nodes.cut_off(THIRD)),
    }
    with outsole.Searcher(INDEX, cluster=ADDRESS):  # This keeps the connection for `serving`.
        for own in clients:
            own.start()
        search_on(CLIENTS if short else 125)
        calm = statistics.median(end - start for start, end, _ in searches())
        report = {}
        for name, (host, fault) in faults.items():
            until(lambda: len({worker.host for worker in serving()}) == 3)
            (victim,) = (worker for worker in serving() if worker.host == host)
            began = time.time()
            fault(victim)
            recovery_s = until(lambda gone=victim.name: (now := serving()) and gone not in [own.name for own in now])
            search_on(CLIENTS if short else 125)
            report[name] = {
                "two_copies_again_s": round(recovery_s, 1),
                "slowest_search_s": round(max(end - start for start, end, _ in searches() if end > began), 2),
            }
            if host == SECOND:
                nodes.start(SECOND)
        stop.set()
        for own in clients:
            own.join()
        cached = [worker.cache_bytes for worker in serving()]
    outcomes = [outcome for *_, outcome in searches()]
    failures = [outcome for outcome in outcomes if outcome != "right"]
    assert all(cached)
    assert outsole.cluster_down(cluster=ADDRESS)
    return {"searches": len(outcomes), "not_right": failures, "median_search_s": round(calm, 2), "faults": report}


def main():
    nodes.isolate()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        for part in ("gallery", "s3"):
            (folder / part).mkdir()
        with seaweed.serving(folder / "s3", HEAD) as variables:
            os.environ.update(variables)
            report = run(folder, "--short" in sys.argv)
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["not_right"]))


if __name__ == "__main__":
    main()
