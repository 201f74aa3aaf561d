"""Crashes, a full disk, writers that race, and damage to each stored file."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import obstore
import pytest
from conftest import SCALE, gallery_of, hits, ids, listing, needs, run

import outsole
from outsole import Searcher, StoreError
from outsole.cluster.holder import Holder
from outsole.index_builder import writing
from outsole.index_builder.store import open_store

CRASHES = Path(__file__).with_name("crashes.py")


def crashes(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_after_kill_9_the_index_is_the_old_or_the_new_version(soles, fragment, tmp_path):
    needs(hasattr(os, "fork"), "fork")
    outcomes = crashes(sys.executable, CRASHES, "kill", soles[0].parent, fragment, tmp_path)
    assert sum(sum(counts.values()) for counts in outcomes.values()) >= 50
    assert {command: set(counts) for command, counts in outcomes.items()} == {
        command: {"old", "new"} for command in ("build", "add", "compact")
    }


def test_on_a_full_disk_the_index_is_the_old_or_the_new_version(soles, fragment, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    needs(shutil.which("unshare") and not subprocess.run([*private, "true"]).returncode, "mount namespaces")
    outcomes = crashes(*private, sys.executable, CRASHES, "fill", soles[0].parent, fragment, tmp_path)
    assert all(counts["old"] >= 3 and counts["new"] for counts in outcomes.values())


def test_writers_at_once_lose_nothing(soles, fragment, location, tmp_path):
    outsole.build_index(gallery_of(soles, tmp_path / "in", "a.png", "b.png", "c.png"), location, SCALE, shards=3)
    changes = [
        *(lambda sole=sole: outsole.add_references(location, sole, SCALE) for sole in soles[3:6]),
        lambda: outsole.remove_references(location, "b"),
        lambda: outsole.set_metadata(location, {"a": {"brand": "Nike"}}),
        lambda: outsole.set_metadata(location, {"a": {"size": "42"}}),
        lambda: outsole.compact_index(location),
        lambda: outsole.prune_index(location, keep=1),
    ]
    with ThreadPoolExecutor(len(changes)) as pool:
        list(pool.map(lambda change: change(), changes))
    assert ids(location) == ["a", "c", "s03", "s04", "s05"]
    assert outsole.list_references(location)[0].metadata == {"brand": "Nike", "size": "42"}
    assert (outsole.verify_index(location).problems, len(hits(location, fragment))) == ((), 5)


@pytest.mark.parametrize("rival", ["add", "rebuild", "prune", "same id"])
def test_a_writer_that_is_overtaken_at_the_last_moment_starts_from_the_new_version(soles, tmp_path, monkeypatch, rival):
    outsole.build_index(soles[0], tmp_path, SCALE)
    publish, namesake = writing.publish, shutil.copy(soles[5], tmp_path / soles[1].name)

    def overtaken(store, manifest):
        monkeypatch.setattr(writing, "publish", publish)
        outsole.add_references(tmp_path, namesake if rival == "same id" else soles[2], SCALE)
        if rival == "rebuild":
            outsole.rebuild_index(tmp_path, model="abm-log")
        if rival == "prune":  # This deletes our shard, and the manifest whose number we are about to take.
            outsole.add_references(tmp_path, soles[2], SCALE, existing="replace")
            outsole.prune_index(tmp_path, keep=1)
        return publish(store, manifest)

    monkeypatch.setattr(writing, "publish", overtaken)
    if rival == "same id":
        with pytest.raises(outsole.InputError, match="already has the id 's01'"):
            outsole.add_references(tmp_path, soles[1], SCALE)
        return
    outsole.add_references(tmp_path, soles[1], SCALE)
    assert (ids(tmp_path), outsole.verify_index(tmp_path).problems) == (["s00", "s01", "s02"], ())
    with Searcher(tmp_path) as searcher:
        snapshot = searcher.snapshot()
        assert {shard.group.attributes["model"] for shard in snapshot.shards()} == {snapshot.manifest.weights.sha256}
    assert rival != "add" or len(list(tmp_path.glob("shards/*"))) == 3


def flip(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


DAMAGE = {"flip": flip, "truncate": lambda data: data[:-1], "delete": lambda data: None}


@pytest.fixture(scope="module")
def lived_in(soles, tmp_path_factory):
    """An index with two shards, a removed row, corrected metadata, and a pruned version."""
    index = tmp_path_factory.mktemp("lived-in")
    gallery = gallery_of(soles, tmp_path_factory.mktemp("in"), "a.png", "b.png", "c.png")
    outsole.build_index(gallery, index, SCALE, metadata={"b": {"brand": "Nike"}})
    outsole.remove_references(index, "c")
    outsole.prune_index(index, keep=1)
    outsole.add_references(index, soles[3], SCALE, metadata={"a": {"brand": "Puma"}})
    return index


def answer(searcher, fragment):
    result = searcher.search(fragment, SCALE, upright=True)
    pictures = [searcher.picture(hit.id).tobytes() for hit in result.hits]
    return listing(result), [hit.metadata for hit in result.hits], result.version, pictures


@pytest.mark.parametrize("damage", DAMAGE)
def test_verify_names_any_damaged_file_and_no_search_is_wrong(lived_in, fragment, tmp_path, damage):
    index = shutil.copytree(lived_in, tmp_path / "index")
    right = answer(Searcher(lived_in), fragment)
    failed = set()
    for path in [path for path in index.rglob("*") if path.is_file()]:
        intact, early = path.read_bytes(), Searcher(index)
        path.unlink() if (damaged := DAMAGE[damage](intact)) is None else path.write_bytes(damaged)
        assert [str(path) in problem for problem in outsole.verify_index(index).problems] == [True]
        for opening in (lambda early=early: early, lambda: Searcher(index)):
            try:
                with opening() as searcher:
                    assert answer(searcher, fragment) == right
            except StoreError as error:
                assert str(path) in str(error)
                failed.add(path.relative_to(index).as_posix())
        path.write_bytes(intact)
    assert "manifests/00000004.json" in failed
    assert {name.split("/")[0] for name in failed} == {"manifests", "models", "shards", "metadata"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_on_s3_is_named(soles, fragment, s3, damage):
    outsole.build_index(soles[0], s3, SCALE)
    store = open_store(s3)
    shard = f"shards/{store.names('shards')[0]}"
    for name in ("manifests/00000001.json", f"{shard}/ids/c/0/0", f"{shard}/rows/structures/c/0"):
        intact = store.peek(name)
        damaged = DAMAGE[damage](intact)
        store.delete(name) if damaged is None else obstore.put(store._bucket, name, damaged)
        for command in (("index", "verify", s3), ("search", s3, fragment, "--ppcm", 20, "--upright")):
            result = run(*command)
            assert (result.exit_code, f"{s3}/{name}" in result.stderr) == (1, True)
        obstore.put(store._bucket, name, intact)


def test_a_prune_between_the_rounds_of_a_search_changes_nothing(lived_in, fragment, tmp_path, monkeypatch):
    index, match = shutil.copytree(lived_in, tmp_path / "index"), Holder.match

    def prune_first(*arguments):
        monkeypatch.setattr(Holder, "match", match)
        outsole.compact_index(index)
        outsole.prune_index(index, keep=1)
        return match(*arguments)

    right = hits(index, fragment)
    with Searcher(index) as live:
        monkeypatch.setattr(Holder, "match", prune_first)
        result = live.search(fragment, SCALE, upright=True)
    assert (listing(result), result.version) == (right, 6)


def test_threads_that_share_a_searcher_each_see_one_version_while_it_changes(lived_in, soles, fragment, tmp_path):
    index = shutil.copytree(lived_in, tmp_path / "index")
    right = {4: hits(index, fragment)}

    def change():
        for sole in soles[4:7]:
            outsole.add_references(index, sole, SCALE)
            version, now = outsole.index_info(index).version, hits(index, fragment)
            outsole.compact_index(index)
            outsole.prune_index(index, keep=1)
            right.update(dict.fromkeys(range(version, version + 3), now))

    def client():
        going = itertools.takewhile(lambda _: not writer.done(), itertools.count())
        return [live.search(fragment, SCALE, upright=True) for _ in going]

    with Searcher(index) as live, ThreadPoolExecutor(3) as pool:
        writer = pool.submit(change)
        results = [result for own in [pool.submit(client) for _ in range(2)] for result in own.result()]
        writer.result()
    assert len({result.version for result in results}) > 1
    assert all(listing(result) == right[result.version] for result in results)


def test_s3_without_credentials_is_refused_before_any_connection(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(obstore.store, "S3Store", None)
    assert "there are no credentials" in run("index", "info", "s3://soles/index").stderr


def test_s3_that_refuses_or_would_overwrite_is_explained(soles, s3, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        assert "your credentials" in run("index", "info", s3).stderr
    assert "no such index" in run("index", "info", s3).stderr
    put = obstore.put
    monkeypatch.setattr(obstore, "put", lambda *arguments, mode: put(*arguments))
    assert "ignores conditional writes" in run("index", "build", soles[0], s3, "--ppcm", 20).stderr
