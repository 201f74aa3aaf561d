"""References with several impressions."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from conftest import SCALE, gallery_of, hits, ids, listing, replayed, run
from PIL import Image, ImageOps

import outsole
from outsole.engine import hierarchy, reference
from outsole.engine.contract import COMMON
from outsole.engine.params import Params
from outsole.engine.scan import Codes
from outsole.engine.synth import cases
from outsole.index_builder import enrolment, writing
from outsole.index_builder.editing import detach_impressions
from outsole.index_builder.snapshot import Snapshot

WINDOW = np.s_[96:336, 48:192]


def impression(tread, seed):
    return cases._grey(cases.impression(np.random.default_rng(seed), cases.tread(7, tread)))[WINDOW]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sole `a`, and the same sole with another tread on its lower half: turned and mirrored, and as a probe."""
    folder = tmp_path_factory.mktemp("impressions")
    worn = [np.r_[impression(0, seed)[:120], impression(1, seed)[120:]] for seed in (1, 2)]
    pictures = {"a": impression(0, 0), "b": impression(2, 0), "c": impression(3, 0), "other": impression(4, 0)}
    for name, picture in (pictures | {"probe": worn[1], "stranger": impression(4, 1)}).items():
        Image.fromarray(picture).save(folder / f"{name}.png")
    turned = ImageOps.mirror(Image.fromarray(worn[0])).rotate(110, Image.Resampling.BICUBIC, True, fillcolor=255)
    turned.save(folder / "worn.png")
    return folder


@pytest.fixture(scope="module")
def grown(files, tmp_path_factory):
    """In version 1 `a`, `b` and `c` have one impression. In version 2 `a` also has `worn` and `other`."""
    folder = tmp_path_factory.mktemp("grown")
    gallery = gallery_of([files / f"{name}.png" for name in "abc"], folder / "gallery", "a.png", "b.png", "c.png")
    outsole.build_index(gallery, folder / "index", SCALE, metadata={"a": {"brand": "X"}, "b": {"brand": "Y"}})
    done = run("index", "add", folder / "index", files / "worn.png", files / "other.png", "--ppcm", 20, "--to", "a")
    assert done.exit_code == 0, done.stderr
    return folder / "index"


@pytest.fixture
def copy(grown, tmp_path):
    outsole.copy_index(grown, tmp_path / "index")
    return tmp_path / "index"


def sources(index, name):
    (found,) = outsole.list_references(index, name)
    return [own.source.rpartition("/")[2] for own in found.impressions]


def test_a_changed_patch_becomes_an_appearance_and_a_lone_or_known_view_does_not():
    rng = np.random.default_rng(0)
    first, patch, speck = rng.normal(0, 0.12, (3, 36, 18, 32))
    second = first + rng.normal(0, 0.05, first.shape)
    second[21:], second[:6, :6] = patch[21:], speck[:6, :6]
    third = np.where(np.arange(36)[:, None, None] >= 6, second, first)
    learned = {name: rest for name, *rest in hierarchy.appearances(first, {2: second, 3: third}, Params())}
    assert list(learned) == [COMMON, 2]
    assert np.flatnonzero(learned[2][1].any(1)).tolist() == [7, 8, 9, 10] and learned[2][1][7:].all()
    assert learned[COMMON][1][2:7].all() and not learned[COMMON][1][7:].any()
    np.testing.assert_allclose(learned[COMMON][0][9:18], (first + second)[9:18] / 1.5**0.5)
    # The speck counts once another impression shows it too.
    assert list(hierarchy.appearances(first, {2: second, 3: second}, Params()))[1][2][0, 0]


def test_a_turned_and_mirrored_impression_lends_its_parts_where_the_first_misses(grown, files):
    with outsole.Searcher(grown) as searcher:
        before, after = (searcher.search(files / "probe.png", SCALE, upright=True, version=n) for n in (1, 2))
    old, new = before.hits[0], after.hits[0]
    assert (new.id, new.impression, new.impressions, after.searched, after.references) == ("a", 1, 3, 3, 3)
    assert [hit.id for hit in after.hits] == after.ranking.ids and len(after.hits) == 3
    lower, upper = new.parts["reference_cm"][:, 0] > 1.3, new.parts["reference_cm"][:, 0] < -1.3
    assert old.parts["found"][old.parts["reference_cm"][:, 0] > 1.3].mean() < 0.5
    assert new.parts["found"][lower].mean() > 0.9 and (new.parts["appearance"][lower] == 2).mean() > 0.7
    assert (new.parts["appearance"][upper] == COMMON).mean() > 0.7
    assert set(listing(after)[1:]) == set(listing(before)[1:])


def test_an_impression_that_cannot_be_aligned_is_a_whole_look_and_is_the_one_shown(grown, files, tmp_path):
    snapshot = Snapshot.open(grown)
    place = snapshot.place("a")
    assert reference.layers(snapshot.shard(place.shard).structures.read([place.row])[0])[1].tolist() == [1, COMMON, 2]
    outsole.build_index(files / "other.png", tmp_path / "alone", SCALE)
    with outsole.Searcher(grown) as searcher:
        result = searcher.search(files / "stranger.png", SCALE, upright=True, where={"brand": "X"})
        hit, comparison = result.hits[0], outsole.explain(searcher, result, "a")
        report = outsole.report(searcher, result)
    assert (hit.id, hit.impression, list(hit.appearances), result.searched) == ("a", 3, ["3"], 2)
    _, score, pose, _ = hits(tmp_path / "alone", files / "stranger.png")[0]
    assert 0.5 * score < hit.score < 0.8 * score
    np.testing.assert_allclose(hit.pose.affine(), pose.affine(), atol=1)
    assert comparison.record.source.endswith("other.png") and comparison.inverted is False
    assert "impression 3 (other.png) is shown" in " ".join(comparison.statements)
    assert all(own.sha256 in report for own in outsole.list_references(grown, "a")[0].impressions)
    assert replayed(report)[0] == ("a", hit.score)


def test_what_lies_beside_the_sole_in_a_photograph_does_not_match(model):
    sole, beside = cases.reference(7, 0)[:, 40:200], impression(4, 0)
    photograph = np.full((600, 340), 255, np.uint8)
    photograph[:592, :160], photograph[100:340, 196:] = sole, beside
    plain = [model.encode(picture) for picture in (sole, photograph)]
    rows = plain[1], model.learn([sole, photograph], plain)[1]

    def kept(picture):
        probe = model.prepare(picture, None, True)
        before, after = (
            model.score(probe, row.structure, model.scan(probe, Codes.pack([row.codes]))[1][0]) for row in rows
        )
        return after / before

    assert kept(beside) < 0.1 and kept(sole[100:300]) > 0.55  # A further impression counts for about two thirds.


def test_every_output_says_what_matched(grown, files, tmp_path):
    search = "search", grown, files / "probe.png", "--ppcm", 20, "--upright"
    hit = json.loads(run(*search, "--format", "json").stdout)["results"][0]["hits"][0]
    assert (hit["impression"], hit["impressions"]) == (1, 3) and {"common", "2"} <= hit["appearances"].keys()
    assert sum(hit["appearances"].values()) == hit["parts_found"]
    assert "2: " in next(csv.DictReader(io.StringIO(run(*search, "--format", "csv").stdout)))["appearances"]
    assert "1 of 3, with 2, common" in run(*search).stdout
    explained = run("explain", *search[1:3], "a", *search[3:], "--out", tmp_path / "a.png")
    assert "as in impression 2 (worn.png)" in explained.stdout
    assert "worn.png" in run("index", "impressions", grown, "a").stdout
    info = outsole.index_info(grown)
    assert (info.references, info.impressions, ids(grown)) == (3, 5, ["a", "b", "c"])


def test_detaching_restores_the_earlier_ranking(copy, files):
    for wrong in ("4", "b.png"):
        assert "Give the number" in run("index", "detach", copy, "a", wrong).stderr
    assert "no impression left" in run("index", "detach", copy, "a", 1, 2, 3).stderr
    assert run("index", "detach", copy, "a", 2, files / "other.png").exit_code == 0
    assert hits(copy, files / "probe.png") == hits(copy, files / "probe.png", version=1)
    assert outsole.list_references(copy) == outsole.list_references(copy, version=1)


def test_the_first_impression_can_be_detached_too(copy):
    detach_impressions(copy, "a", [1, "worn.png"])
    assert sources(copy, "a") == ["other.png"] and outsole.list_references(copy, "a")[0].metadata == {"brand": "X"}


def test_the_same_picture_again_changes_no_score(copy, files, tmp_path):
    report = outsole.add_references(copy, [files / "worn.png", files / "a.png"], SCALE, to="a")
    assert (report.version, report.added, len(report.repeated)) == (2, 0, 2)
    Image.open(files / "b.png").save(tmp_path / "b.bmp")
    assert outsole.add_references(copy, tmp_path / "b.bmp", SCALE, to="b").extended == ("b",)
    assert hits(copy, files / "b.png") == hits(copy, files / "b.png", version=2)


def test_bad_additions_lose_nothing(copy, files, tmp_path, monkeypatch):
    Image.new("L", (96, 96), 255).save(blank := tmp_path / "b.png")
    for file, options, message in [
        (files / "c.png", {"to": "z"}, "no reference 'z'"),
        (files / "c.png", {"to": "b", "existing": "replace"}, "replace none"),
        (blank, {"to": "b"}, "blank"),
        (blank, {"existing": "replace"}, "blank"),
    ]:
        with pytest.raises(outsole.InputError, match=message):
            outsole.add_references(copy, file, SCALE, **options)
    monkeypatch.setattr(enrolment, "MAX_IMPRESSIONS", 3)
    with pytest.raises(outsole.InputError, match="limit of 3"):
        outsole.add_references(copy, files / "c.png", SCALE, to="a")
    report = outsole.add_references(copy, [blank, files / "c.png"], SCALE, to="b")
    assert (report.version, len(report.failures), sources(copy, "b")) == (3, 1, ["b.png", "c.png"])


def test_upkeep_keeps_a_reference_whole_and_its_ranking(copy, files, monkeypatch):
    expected, references = hits(copy, files / "probe.png"), outsole.list_references(copy)
    monkeypatch.setattr(writing, "MAX_SHARD_ROWS", 2)
    for change in (lambda: outsole.compact_index(copy, shards=9), lambda: outsole.rebuild_index(copy)):
        change()
        assert sorted(entry.rows for entry in Snapshot.open(copy).manifest.shards) == [1, 1, 3]
        with outsole.Searcher(copy, workers=3) as searcher:
            assert listing(searcher.search(files / "probe.png", SCALE, upright=True)) == expected
        assert outsole.list_references(copy) == references
    monkeypatch.undo()
    outsole.compact_index(copy)
    outsole.purge_references(copy, "b")
    assert hits(copy, files / "probe.png") == [hit for hit in expected if hit[0] != "b"]
    assert outsole.remove_references(copy, "a").references == 1
    assert [hit[0] for hit in hits(copy, files / "probe.png")] == ["c"]
    assert (outsole.index_info(copy).impressions, outsole.index_info(copy).removed_rows) == (1, 3)
    outsole.purge_references(copy, "a")
    assert ids(copy, 2) == ["c"] and not outsole.verify_index(copy).problems


def test_the_shortlist_counts_references(grown, files, monkeypatch):
    monkeypatch.setattr("outsole.cluster.ranking.SHORTLIST", 2)
    for workers in (1, 2):
        with outsole.Searcher(grown, workers=workers) as searcher:
            ranking = searcher.search(files / "probe.png", SCALE, top=1, upright=True, rank_all=True).ranking
        assert (len(ranking.scores), sorted(ranking.ids)) == (2, ["a", "b", "c"])


def test_a_replaced_picture_keeps_the_other_impressions(soles, tmp_path):
    index = tmp_path / "index"
    outsole.build_index(soles[0], index, SCALE)
    outsole.add_references(index, soles[1], SCALE, to="s00")
    new = gallery_of(soles[2:], tmp_path / "new", "s00.png")
    assert outsole.add_references(index, new, SCALE, existing="replace").replaced == ("s00",)
    assert [own.source for own in outsole.list_references(index)[0].impressions] == [
        str(new / "s00.png"),
        str(soles[1]),
    ]


def test_folders_are_references_and_a_sync_follows_each_impression(soles, tmp_path):
    gallery, index = gallery_of(soles, tmp_path / "g", "x/new.png", "x/worn.png", "y.png", "z.png"), tmp_path / "index"
    assert run("index", "build", gallery, index, "--ppcm", 20, "--by-folder", "--shards", 3).exit_code == 0
    assert (ids(index), sources(index, "x")) == (["x", "y", "z"], ["new.png", "worn.png"])
    outsole.add_references(index, soles[4], SCALE, to="y", metadata={"y": {"brand": "Y"}})
    outsole.add_references(index, gallery_of(soles[5:], gallery, "scene.png") / "scene.png", SCALE, to="z")
    assert outsole.sync_index(index, gallery, SCALE).version == 3

    gallery_of(soles[6:], gallery, "x/left.png", "x/worn.png")
    (gallery / "y.png").rename(gallery / "w.png")
    (gallery / "z.png").unlink()
    report = outsole.sync_index(index, gallery, SCALE, delete=True)
    assert (report.replaced, report.extended, report.removed, len(report.detached)) == (("x",), ("x",), ("y",), 1)
    assert {name: sources(index, name) for name in ids(index)} == {
        "w": ["w.png", "s04.png"],
        "x": ["new.png", "worn.png", "left.png"],
        "z": ["scene.png"],
    }
    assert outsole.list_references(index, "w")[0].metadata == {"brand": "Y"}
    shutil.rmtree(gallery / "x")
    assert outsole.sync_index(index, gallery, SCALE).missing == ("x",)
    assert ids(index) == ["w", "x", "z"]


def test_a_racing_addition_to_the_same_reference_is_kept(soles, tmp_path):
    index, rivals = tmp_path / "index", [soles[1]]
    outsole.build_index(soles[0], index, SCALE)

    def interrupt(done, total):
        if done and rivals:
            outsole.add_references(index, rivals.pop(), SCALE, to="s00")

    outsole.add_references(index, soles[2], SCALE, to="s00", progress=interrupt)
    assert sources(index, "s00") == ["s00.png", "s01.png", "s02.png"]


def test_a_model_of_the_thesis_takes_the_best_impression(soles, fragment, tmp_path):
    index = tmp_path / "index"
    outsole.build_index(gallery_of(soles, tmp_path / "g", "a.png", "b.png"), index, SCALE, model="abm-gabor")
    outsole.add_references(index, soles[0], SCALE, to="b")
    with outsole.Searcher(index) as searcher:
        first, second = searcher.search(fragment, SCALE, upright=True).hits
    assert (first.id, second.id, second.impression, second.score) == ("a", "b", 2, first.score)
