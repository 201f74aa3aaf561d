"""One Ray, started as `cluster up` starts it, serves all of these. Later tests build on the earlier ones."""

import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from conftest import REFERENCES, SCALE, gallery_of, hits, listing, run

import outsole
from outsole import BusyError, ClusterError, Searcher, StoreError, build_index, cluster_status, cluster_up
from outsole.cluster import dispatch, local_head, ray_build, service
from outsole.cluster.metrics import Metrics
from outsole.cluster.ray_session import session
from outsole.cluster.settings import ClusterStatus, Settings
from outsole.cluster.staff import Member
from outsole.cluster.worker import THREADS, Worker

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="the faults are made with POSIX signals")


@pytest.fixture(scope="module")
def ray():
    try:
        with session(local_head.start()) as connected:
            yield connected
    finally:
        local_head.stop()


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_ray_gives_the_same_ids_and_scores(ray, data, searcher, tmp_path, monkeypatch, shards):
    monkeypatch.setattr("outsole.cluster.ranking.SHORTLIST", 7)
    build_index(data / "references", tmp_path, SCALE, shards=shards, cluster="local" if shards == 2 else None)
    with Searcher(tmp_path, cluster="local", workers=min(shards, 3)) as remote:
        for number, upright in ((1, True), (3, False)):
            probe = data / f"probes/{number:05d}.jpg"
            ours, theirs = (
                side.search(probe, SCALE, top=7, upright=upright, rank_all=True) for side in (remote, searcher)
            )
            assert listing(ours) == listing(theirs)
            assert ours.ranking.ids == theirs.ranking.ids
            assert len(ours.ranking.ids) == REFERENCES


def test_building_on_ray_names_bad_files_and_a_thesis_model_gives_the_same_hits(
    ray, soles, fragment, tmp_path, monkeypatch
):
    monkeypatch.setattr(ray_build, "BATCH_FILES", 2)
    gallery, index = gallery_of(soles, tmp_path / "in", "a.png", "c.png", "d.png"), tmp_path / "index"
    (gallery / "b.png").write_text("not a picture")
    result = run("index", "build", gallery, index, "--ppcm", 20, "--cluster", "local")
    assert (result.exit_code, "b.png: it is not an image" in result.stderr) == (1, True)
    outsole.rebuild_index(index, model="cabm-log", cluster="local")
    with Searcher(index, cluster="local") as remote:
        assert listing(remote.search(fragment, SCALE, upright=True)) == hits(index, fragment)
        assert remote.ids() == ["a", "c", "d"]
    monkeypatch.setattr(ray_build, "release", lambda: "0.0.1")
    with pytest.raises(ClusterError, match=r"The node 127\.0\.0\.1 runs outsole .*, not 0\.0\.1"):
        outsole.rebuild_index(index, cluster="local")


def test_workers_run_at_the_priority_of_their_caller(ray):
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


def test_a_worker_reports_a_damaged_shard(ray, index, tmp_path):
    shutil.copytree(index, tmp_path / "index")
    min(tmp_path.glob("index/shards/*/ids/c/0/0")).unlink()
    with pytest.raises(StoreError, match="is missing"):
        Searcher(tmp_path / "index", cluster="local", workers=1)


@pytest.fixture(scope="module")
def served(ray, soles, tmp_path_factory):
    index = tmp_path_factory.mktemp("served")
    build_index(soles[0].parent, index, SCALE, shards=4, metadata={"s00": {"brand": "Nike"}, "s01": {"brand": "Puma"}})
    assert run("cluster", "up", index, "--metrics", "127.0.0.1:0").exit_code == 0
    return index


@pytest.fixture
def client(served):
    with Searcher(served, cluster="local") as opened:
        yield opened


def until(condition):
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline, cluster_status()
        time.sleep(0.2)
    return result


def serving():
    return {worker.name: worker for worker in cluster_status().workers if worker.state == "serving"}


@contextmanager
def searching(client, fragment):
    """Collects the results of searches that go on meanwhile. Any failure is raised."""
    results, done = [], Event()

    def go():
        while not done.wait(0.2):
            results.append(client.search(fragment, SCALE, upright=True, top=100))
        results.append(client.search(fragment, SCALE, upright=True, top=100))

    with ThreadPoolExecutor(1) as pool:
        going = pool.submit(go)
        try:
            yield results
        finally:
            done.set()
            going.result()


@contextmanager
def frozen(*workers):
    for worker in workers:
        os.kill(worker.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for worker in workers:
            os.kill(worker.pid, signal.SIGCONT)


def scrape(url, **headers):
    return build_opener(ProxyHandler({})).open(Request(url, headers=headers), timeout=60).read().decode()


def test_clients_share_the_warm_workers(served, client, fragment):
    status = json.loads(run("cluster", "status", "--format", "json").stdout)
    assert status["indexes"] == [{"location": str(served), "version": 1, "references": 15, "shards": 4, "copies": 2}]
    options = ("--ppcm", 20, "--upright", "--format", "json", "--where", "brand=puma")
    ours, theirs = (
        json.loads(run("search", served, fragment, *options, *cluster).stdout)["results"][0]["hits"]
        for cluster in ((), ("--cluster", status["address"]))
    )
    assert ours == theirs
    assert listing(client.search(fragment, SCALE, upright=True, top=100)) == hits(served, fragment)
    assert list(serving()) == [worker["name"] for worker in status["workers"]]
    until(lambda: 'outsole_searches_total{outcome="answered"} 2.0' in scrape(status["metrics_url"]))
    assert f'outsole_index_copies{{index="{served}"}} 2.0' in scrape(status["metrics_url"])


def test_new_versions_and_a_prune_cost_no_search_and_each_sees_one_version(served, client, soles, fragment, tmp_path):
    right = {1: hits(served, fragment)}
    with searching(client, fragment) as results:
        outsole.add_references(served, gallery_of(soles, tmp_path, "new.png"), SCALE)
        assert client.search(fragment, SCALE, upright=True).hits[0].id == "new"
        right[2] = hits(served, fragment)
        outsole.remove_references(served, "s00")
        right |= dict.fromkeys((3, 4, 5), hits(served, fragment))
        assert listing(client.search(fragment, SCALE, upright=True, top=100, version=1)) == right[1]
        outsole.compact_index(served, shards=4)
        outsole.prune_index(served, keep=1)
        until(lambda: [(index.version, index.copies) for index in cluster_status().indexes] == [(5, 2)])
    assert results[-1].version == 5
    assert all(listing(result) == right[result.version] for result in results)


def test_resizing_costs_no_search(served, client, fragment):
    with searching(client, fragment) as results:
        grown = cluster_up(served, workers=3)
        shrunk = cluster_up(served, workers=2, replicas=1)
        until(lambda: len(cluster_status().workers) == 2)
    assert ([worker.state for worker in grown.workers], grown.indexes[0].copies) == (["serving"] * 3, 2)
    assert [len(worker.shards) for worker in shrunk.workers if worker.state == "serving"] == [2, 2]
    right = hits(served, fragment)
    assert all(listing(result) == right for result in results)


def test_with_one_copy_a_dead_workers_shards_are_reloaded_elsewhere_and_it_is_replaced(served, client, fragment):
    cluster_up(served, workers=2, replicas=1)
    victim = min(serving().values(), key=lambda worker: worker.name)
    os.kill(victim.pid, signal.SIGKILL)
    assert listing(client.search(fragment, SCALE, upright=True, top=100)) == hits(served, fragment)
    until(lambda: len(now := serving()) == 2 and victim.name not in now)


def test_a_replica_stands_in_for_a_frozen_worker_and_with_none_the_shards_are_named(
    served, client, fragment, monkeypatch
):
    first, second = cluster_up(served, replicas=2).workers
    with frozen(first):
        assert listing(client.search(fragment, SCALE, upright=True, top=100)) == hits(served, fragment)
        monkeypatch.setattr(dispatch, "DEADLINE_S", 1)
        with frozen(second), pytest.raises(ClusterError, match="no result") as failure:
            client.search(fragment, SCALE, upright=True)
    assert all(shard in str(failure.value) for shard in first.shards)
    until(lambda: len(serving()) == 2)


def test_a_killed_coordinator_comes_back_to_the_same_workers(ray, served, client, fragment):
    before = serving()
    ray.kill(ray.get_actor("coordinator"), no_restart=False)
    assert listing(client.search(fragment, SCALE, upright=True, top=100)) == hits(served, fragment)
    until(lambda: serving().keys() == before.keys())


def test_too_many_searches_are_refused_before_any_work(served, client, fragment, monkeypatch):
    cluster_up(served, max_searches=1)
    until(lambda: not cluster_status().searches)
    with client._fleet.crew(client.snapshot().manifest), monkeypatch.context() as patch:
        patch.setattr(type(client.snapshot().model), "prepare", None)
        with pytest.raises(BusyError, match="busy"):
            client.search(fragment, SCALE)
    assert 'outsole_searches_total{outcome="refused"} 1.0' in scrape(cluster_up(served, max_searches=32).metrics_url)


def test_shards_that_do_not_fit_are_refused_by_name_and_no_resize_leads_there(served, client, fragment):
    shards = cluster_up(served, replicas=2).workers[0].shards
    total_mb = outsole.index_info(served).memory_bytes / 1e6
    cluster_up(served, replicas=1, memory_mb=0.8 * total_mb)
    with pytest.raises(ClusterError, match="do not fit"):
        cluster_up(served, workers=1)
    assert (len(serving()), client.search(fragment, SCALE, upright=True).searched) == (2, 15)
    with pytest.raises(ClusterError, match="do not fit") as refusal:
        cluster_up(served, workers=2, memory_mb=0.1 * total_mb)
    assert run("cluster", "status").exit_code == 1
    with pytest.raises(ClusterError, match="do not fit"):
        client.search(fragment, SCALE, upright=True)
    assert all(shard in str(refusal.value) for shard in shards)
    cluster_up(served, replicas=2, memory_mb=100)


def test_a_worker_without_room_is_pending_and_asks_the_autoscaler_for_it(ray, served, client, fragment):
    status = cluster_up(served, workers=3, cpus=4096)
    assert sorted(worker.state for worker in status.workers) == ["pending", "serving", "serving"]
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    def demand():
        state = get_cluster_resource_state(ray._raylet.GcsClient(status.address))
        return [dict(own.request.resources_bundle) for own in state.pending_resource_requests]

    until(lambda: demand() == [{"CPU": 4096}])
    assert client.search(fragment, SCALE, upright=True).hits
    cluster_up(served, workers=2, cpus=0)
    until(lambda: not demand())


def test_workers_and_clients_of_another_release_are_refused_by_name(ray, served, fragment, monkeypatch):
    class Older(Worker):
        def __init__(self):
            pass

        def ping(self):
            return {"release": "0.0.1", "node": "", "host": "lab-3", "exposed": False}

    cluster_up(served, workers=3, cpus=4096)  # a vacancy
    older = ray.remote(**THREADS)(Older).options(name="worker-0").remote()
    ray.get(older.ping.remote())
    ray.kill(ray.get_actor("coordinator"), no_restart=False)  # Its successor takes on every worker that it finds.
    until(lambda: run("cluster", "status").exit_code)
    assert "worker-0 on lab-3 runs outsole 0.0.1" in run("cluster", "status").stderr
    assert "worker-0" not in until(serving)
    cluster_up(served, workers=2, cpus=0)
    monkeypatch.setattr(service, "release", lambda: "9.9")
    with pytest.raises(ClusterError, match="coordinator runs outsole"):
        Searcher(served, cluster="local")


def test_several_indexes_come_and_go(ray, served, index):
    assert [own.copies for own in cluster_up(index).indexes] == [2, 2]
    assert run("cluster", "down", served).exit_code == 0
    until(lambda: [own.location for own in cluster_status().indexes] == [str(index)])
    assert service._dismiss_all(ray)
    assert "No outsole cluster is up" in run("cluster", "status").stderr


@pytest.mark.parametrize(
    ("token", "host", "refused"), [(False, "10.0.0.2", True), (True, "10.0.0.2", False), (False, "127.0.0.1", False)]
)
def test_a_worker_beyond_loopback_without_a_token_is_refused(ray, monkeypatch, token, host, refused):
    monkeypatch.setattr("ray._private.authentication.authentication_utils.is_token_auth_enabled", lambda: token)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: host)
    member = Member("worker-1", None)
    member.pulse.vitals = Worker("worker-1").ping()
    assert ("worker-1 on 10.0.0.2 listens beyond loopback" in str(member.refusal), member.ready) == (
        refused,
        not refused,
    )


def test_metrics_beyond_loopback_need_a_token():
    metrics = Metrics(lambda: ClusterStatus(Settings()))
    with pytest.raises(outsole.InputError, match="OUTSOLE_METRICS_TOKEN"):
        metrics.listen("0.0.0.0:0", None)
    metrics.listen("127.0.0.1:0", "secret")
    with pytest.raises(HTTPError, match="401"):
        scrape(metrics.url, Authorization="Bearer guess")
    assert "outsole_workers" in scrape(metrics.url, Authorization="Bearer secret")
    metrics.listen("", None)
