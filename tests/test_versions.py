"""History, pinned searches, prune and purge, and any sequence of changes against a fresh index."""

import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import hypothesis
import pytest
from conftest import SCALE, gallery_of, hits, ids, listing
from hypothesis import stateful
from hypothesis import strategies as st

import outsole
from outsole import InputError, Searcher
from outsole.index_builder import retention, versions, writing
from outsole.index_builder.groups import SEAL
from outsole.index_builder.shard import Shard
from outsole.index_builder.store import Stored, open_store


def test_any_sequence_of_changes_ranks_like_a_fresh_index(soles, fragment, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHARD_ROWS", 4)
    monkeypatch.setattr("outsole.cluster.ranking.SHORTLIST", 3)
    # Several names may get one picture, so that scores tie.
    pictures = st.dictionaries(st.sampled_from("abcdefgh"), st.sampled_from(soles[:5]), min_size=1, max_size=4)

    def ranking(searcher, **options):
        result = searcher.search(fragment, SCALE, upright=True, top=3, rank_all=True, **options)
        facts = [hit.metadata["sole"] for hit in result.hits]
        return listing(result), facts, result.ranking.ids, result.ranking.ranks.tolist(), result.searched

    def enrolment(content):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        gallery = gallery_of(content.values(), folder, *(f"{name}.png" for name in content))
        return gallery, {name: {"sole": sole.stem} for name, sole in content.items()}

    class Laboratory(stateful.RuleBasedStateMachine):
        @stateful.initialize(content=pictures, shards=st.integers(1, 3))
        def build(self, content, shards):
            self.index, self.content, self.past = tempfile.mkdtemp(dir=tmp_path), content, {}
            gallery, facts = enrolment(content)
            outsole.build_index(gallery, self.index, SCALE, shards=shards, metadata=facts)
            self.live = Searcher(self.index, workers=shards)

        @stateful.rule(content=pictures)
        def add(self, content):
            gallery, facts = enrolment(content)
            outsole.add_references(self.index, gallery, SCALE, existing="replace", metadata=facts)
            self.content = self.content | content

        @stateful.precondition(lambda self: self.content)
        @stateful.rule(choice=st.data(), purge=st.booleans())
        def remove(self, choice, purge):
            names = choice.draw(st.sets(st.sampled_from(sorted(self.content)), min_size=1, max_size=2))
            (outsole.purge_references if purge else outsole.remove_references)(self.index, names)
            self.content = {name: sole for name, sole in self.content.items() if name not in names}
            if purge:
                self.past = {v: {n: s for n, s in old.items() if n not in names} for v, old in self.past.items()}

        @stateful.rule(shards=st.integers(1, 3))
        def compact(self, shards):
            outsole.compact_index(self.index, shards=shards)

        @stateful.rule(keep=st.integers(2, 5))
        def prune(self, keep):
            oldest = outsole.prune_index(self.index, keep=keep).oldest
            self.past = {version: content for version, content in self.past.items() if version >= oldest}

        @stateful.invariant()
        def ranks_like_a_fresh_index(self):
            self.past[self.live.version] = self.content
            assert outsole.verify_index(self.index).problems == ()
            for version in {min(self.past), max(self.past)}:
                assert self.live.ids(version=version) == sorted(content := self.past[version])
                assert not content or ranking(self.live, version=version) == fresh(content)

    known = {}

    def fresh(content):
        if (key := frozenset(content.items())) not in known:
            (gallery, facts), index = enrolment(content), tempfile.mkdtemp(dir=tmp_path)
            outsole.build_index(gallery, index, SCALE, metadata=facts)
            known[key] = ranking(Searcher(index))
            shutil.rmtree(index)
        return known[key]

    settings = hypothesis.settings(
        max_examples=8,
        stateful_step_count=10,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    stateful.run_state_machine_as_test(Laboratory, settings=settings)


def test_a_result_can_be_replayed_until_its_version_is_pruned(soles, fragment, location, tmp_path):
    outsole.build_index(gallery_of(soles, tmp_path / "in", "a.png", "b.png"), location, SCALE)
    with Searcher(location) as live, Searcher(location, version=1) as pinned:
        first = live.search(fragment, SCALE, upright=True)
        outsole.add_references(location, soles[2], SCALE)
        outsole.remove_references(location, "a")
        outsole.compact_index(location)
        now = live.search(fragment, SCALE, upright=True)
        assert (first.version, now.version, {hit.id for hit in now.hits}) == (1, 4, {"b", "s02"})
        assert outsole.prune_index(location) == outsole.PruneReport(version=4, oldest=1, deleted=0)
        assert listing(pinned.search(fragment, SCALE, upright=True)) == listing(first)

        assert outsole.prune_index(location, keep=1) == outsole.PruneReport(version=5, oldest=4, deleted=2)
        with pytest.raises(InputError, match=r"Version 1 .* has been pruned"):
            pinned.search(fragment, SCALE, upright=True)
        assert listing(live.search(fragment, SCALE, upright=True, version=4)) == listing(now)
    history = [(entry.action, entry.references, entry.pruned) for entry in outsole.index_history(location)]
    assert history == [
        ("build", 2, True),
        ("add", 3, True),
        ("remove", 2, True),
        ("compact", 2, False),
        ("prune", 2, False),
    ]
    assert outsole.verify_index(location).problems == ()


def test_prune_keeps_a_version_for_as_many_days_as_it_was_current(soles, tmp_path, monkeypatch):
    for days_ago, sole in zip((400, 300, 10, 5), soles, strict=False):

        class Then(datetime):
            now = staticmethod(lambda zone, days=days_ago: datetime.now(UTC) - timedelta(days))

        monkeypatch.setattr(versions, "datetime", Then)
        outsole.build_index(sole, tmp_path, SCALE) if days_ago == 400 else outsole.add_references(tmp_path, sole, SCALE)
    assert outsole.prune_index(tmp_path, keep=4, keep_days=1).oldest == 1
    assert outsole.prune_index(tmp_path, keep_days=30).oldest == 2


def test_a_searcher_notices_an_index_that_was_built_anew(soles, tmp_path):
    outsole.build_index(soles[0], index := tmp_path / "index", SCALE)
    with Searcher(index) as searcher:
        shutil.rmtree(index)
        outsole.build_index(soles[1], index, SCALE)
        assert searcher.ids() == ["s01"]


def stored_ids(index):
    """In every shard that is there, whether or not a version names it."""
    store = open_store(index)
    seals = {name: store.peek(name) for name in (f"shards/{shard}/{SEAL}" for shard in store.names("shards"))}
    shards = [Shard(store, Stored.of(name, data)) for name, data in seals.items() if data]
    return {record.id for shard in shards for record in shard.records()}


def test_purge_erases_from_every_version_and_leaves_the_rest_as_it_was(soles, fragment, location, tmp_path):
    gallery = gallery_of(soles, tmp_path / "in", "suspect.png", "t.png", "u.png")
    outsole.build_index(gallery, location, SCALE, metadata={"suspect": {"owner": "Doe"}, "u": {"owner": "Lab"}})
    outsole.remove_references(location, "t")
    outsole.set_metadata(location, {"suspect": {"owner": "Jane Doe"}})
    outsole.add_references(location, gallery / "suspect.png", SCALE, existing="replace")
    outsole.compact_index(location)
    outsole.remove_references(location, "suspect")
    before = {version: hits(location, fragment, version=version) for version in range(1, 7)}
    with Searcher(location, version=1) as pinned:
        outsole.purge_references(location, "suspect")
        assert (pinned.ids(), pinned.metadata("u")) == (["t", "u"], {"owner": "Lab"})
    for version, old in before.items():
        assert hits(location, fragment, version=version) == [hit for hit in old if hit[0] != "suspect"]
    store = open_store(location)
    assert stored_ids(location) == {"t", "u"}
    assert not any(b"Doe" in store.peek(f"metadata/{name}") for name in store.names("metadata"))
    assert outsole.index_history(location)[-1].detail == "erased suspect"
    assert outsole.verify_index(location).problems == ()


def test_an_interrupted_purge_is_finished_by_running_it_again(soles, tmp_path, monkeypatch):
    outsole.build_index(gallery_of(soles, tmp_path / "in", "a.png", "b.png"), index := tmp_path / "index", SCALE)
    with monkeypatch.context() as patch:
        patch.setattr(retention, "sweep", lambda store: 0)
        outsole.purge_references(index, "a")
    assert (ids(index, 1), stored_ids(index)) == (["b"], {"a", "b"})
    with pytest.raises(InputError, match="lists earlier purges"):
        outsole.purge_references(index, "a")
    assert stored_ids(index) == {"b"}


def test_a_compaction_that_overlaps_a_purge_leaves_no_copy(soles, tmp_path, monkeypatch):
    outsole.build_index(
        gallery_of(soles, tmp_path / "in", *["a.png", "b.png", "c.png"]), tmp_path / "i", SCALE, shards=3
    )
    write_shard, purges = writing.write_shard, ["a"]

    def late(*arguments):
        if purges:
            outsole.purge_references(tmp_path / "i", purges.pop())
        return write_shard(*arguments)

    monkeypatch.setattr(writing, "write_shard", late)
    outsole.compact_index(tmp_path / "i")
    assert (ids(tmp_path / "i"), stored_ids(tmp_path / "i")) == (["b", "c"], {"b", "c"})
