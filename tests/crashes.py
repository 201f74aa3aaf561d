"""Run build, add and compact many times, each time ended by `kill -9` or by a full disk, and check what is left.

    crashes.py kill|fill SOLES PROBE FOLDER

Prints how often each command left the old version and the new. It is a script, so that it may fork and mount.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import outsole
from outsole.engine import threads
from outsole.engine.learned import LearnedModel

SCALE = outsole.Scale(20)
KILLS = 17
#: What Python announces before it touches a file.
EVENTS = {"open", "os.link", "os.remove", "os.mkdir", "os.listdir"}

mode, soles, probe, folder = sys.argv[1], *map(Path, sys.argv[2:])
soles, disk = sorted(soles.iterdir()), folder / "disk"
index, gallery = disk / "index", folder / "gallery"
COMMANDS = {
    "build": lambda: outsole.build_index(gallery, index, SCALE, shards=2, metadata={"s00": {"brand": "Nike"}}),
    "add": lambda: outsole.add_references(index, soles[3:6], SCALE, existing="replace", metadata={"s04": {"size": 9}}),
    "compact": lambda: outsole.compact_index(index),
}

# With each picture encoded only once, the time goes to storing, where a crash could do harm.
encodings, encode = {}, LearnedModel.encode
LearnedModel.encode = lambda self, image: (
    encodings.get(key := image.tobytes()) or encodings.setdefault(key, encode(self, image))
)


def state():
    """The index's version and its answer, or None if there is no index yet."""
    try:
        searcher = outsole.Searcher(index)
    except outsole.StoreError as error:
        assert "did not finish" in str(error) or "no such index" in str(error), error
        return None
    assert outsole.verify_index(index).problems == ()
    result = searcher.search(probe, SCALE, upright=True)
    return result.version, [(hit.id, hit.score, hit.metadata) for hit in result.hits]


def in_child(command, at_event=None, after_s=None):
    """Whether it was killed. One that is not leaves the number of its events in a file."""
    if not (child := os.fork()):
        threads._pool.cache_clear()
        events = []

        def count(event, _):
            if event in EVENTS:
                events.append(event)
                if len(events) == at_event:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        try:
            command()
            (folder / "events").write_text(json.dumps(events))
            os._exit(0)
        finally:
            os._exit(1)
    if after_s is not None:
        time.sleep(after_s)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def kills(command, reset):
    """By the clock, at any file operation, and at those around the writes that publish."""
    started = time.perf_counter()
    in_child(command)
    seconds, events = time.perf_counter() - started, json.loads((folder / "events").read_text())
    *_, pending, manifest, receipt = (n for n, event in enumerate(events, 1) if event == "os.link")
    moments = [{"at_event": n} for n in (manifest, manifest + 1, receipt + 1)]
    moments += [{"at_event": random.randint(pending, len(events))} for _ in range(3)]
    killed = 0
    while killed < KILLS:
        anywhere = random.choice(
            [{"at_event": random.randint(1, len(events))}, {"after_s": random.uniform(0, seconds)}]
        )
        reset()
        if in_child(command, **(moments.pop() if moments else anywhere)):
            killed += 1
            yield


def fills(command, reset):
    """With no room, with some, and with all but the last few pages that it takes."""
    free = shutil.disk_usage(disk).free
    command()
    pages = (free - shutil.disk_usage(disk).free) // 4096
    for room in (0, *random.sample(range(1, pages - 2), 2), *range(pages - 2, pages + 2)):
        reset()
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 4096 * room))
        before = state()
        try:
            command()
            assert state() != before
        except outsole.StoreError as error:
            assert "No space left" in str(error), error
        (disk / "ballast").unlink()
        yield


def main():
    print("seed", seed := random.randrange(10**6), file=sys.stderr)
    random.seed(seed)
    disk.mkdir()
    gallery.mkdir()
    for sole in soles[:4]:
        shutil.copy(sole, gallery)
    if mode == "fill":
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "disk", disk], check=True)
    outcomes = {}
    for name, command in COMMANDS.items():
        start = shutil.copytree(index, folder / name) if index.exists() else None

        def reset(start=start):
            shutil.rmtree(index, ignore_errors=True)
            if start:
                shutil.copytree(start, index)

        old = state()
        command()
        new, outcomes[name] = state(), Counter()
        reset()
        for _ in (kills if mode == "kill" else fills)(command, reset):
            left = state()
            assert left in (old, new), left
            outcomes[name]["old" if left == old else "new"] += 1
            if left == old:
                command()
                assert state() == new
    print(json.dumps(outcomes))


main()
