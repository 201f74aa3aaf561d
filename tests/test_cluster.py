import os
import shutil

import pytest
from conftest import REFERENCES, SCALE, listing

from outsole import ClusterError, Searcher, StoreError, build_index, search
from outsole.cluster.ray_session import session


@pytest.fixture(scope="module")
def ray():
    with session("local") as connected:
        yield connected


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_ray_gives_the_same_ids_and_scores(ray, data, searcher, tmp_path, monkeypatch, shards):
    monkeypatch.setattr(search, "SHORTLIST", 7)
    build_index(data / "references", tmp_path, SCALE, shards=shards)
    with Searcher(tmp_path, cluster="local", workers=shards) as remote:
        for number, upright in ((1, True), (2, True), (3, False)):
            probe = data / f"probes/{number:05d}.jpg"
            ours, theirs = (
                side.search(probe, SCALE, top=7, upright=upright, rank_all=True) for side in (remote, searcher)
            )
            assert listing(ours) == listing(theirs)
            assert ours.ranking.ids == theirs.ranking.ids
            assert len(ours.ranking.ids) == REFERENCES


def test_a_thesis_model_gives_the_same_hits_on_ray(ray, data, probe, tmp_path):
    build_index(data / "references", tmp_path, SCALE, model="cabm-log", shards=2)
    with Searcher(tmp_path, cluster="local") as remote, Searcher(tmp_path) as local:
        assert listing(remote.search(probe, SCALE, upright=True)) == listing(local.search(probe, SCALE, upright=True))


@pytest.mark.skipif(not hasattr(os, "nice"), reason="Ray lowers priorities only where there is `nice`")
def test_workers_run_at_the_priority_of_their_caller(ray):
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


def test_a_dead_worker_fails_the_search_and_its_shards_are_named(ray, index, probe):
    with Searcher(index, cluster="local") as remote:
        ray.kill(remote._fleet._actors[1])
        with pytest.raises(ClusterError, match=remote._fleet._hands[1].shards[0].name):
            remote.search(probe, SCALE, upright=True)


def test_a_worker_reports_a_damaged_shard(ray, index, tmp_path):
    shutil.copytree(index, tmp_path / "index")
    min(tmp_path.glob("index/shards/*/starts/c/0")).unlink()
    with pytest.raises(StoreError, match="is missing"):
        Searcher(tmp_path / "index", cluster="local")
