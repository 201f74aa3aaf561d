import numpy as np
import pytest
from conftest import REFERENCES, SCALE, listing
from PIL import Image

import outsole
from outsole import InputError, Pose, Searcher
from outsole.cluster.ranking import Ranking, best_of
from outsole.engine.geometry import PX_PER_CM, resample
from outsole.engine.synth import cases, prints


def planted(path, tread, pose, shape=(420, 420), invert=False):
    """A second impression of a tread of the gallery, laid down at a known pose."""
    affine = pose.affine()
    back = np.linalg.inv(affine[:, :2])
    ink = resample(cases.tread(1, tread), back, shape, -back @ affine[:, 2])
    rng = np.random.default_rng(tread)
    grey = np.clip(prints.impression(rng, ink) * 0.6 + rng.normal(0.2, 0.08, shape), 0, 1)
    Image.fromarray(np.uint8(255 * (1 - grey if invert else grey))).save(path)
    return path


@pytest.mark.parametrize(
    ("tread", "pose", "invert"),
    [
        (0, Pose(False, 1.0, 0, 2, 0), False),
        (1, Pose(True, 0.9, 52, -1, 1.5), True),
        (2, Pose(False, 0.78, -101, 0, -2), False),
        (3, Pose(True, 1.15, 171, 3, 0), False),
        (4, Pose(False, 0.95, 128, 1, 1), True),
        (5, Pose(True, 1.05, -84, 0, 3), False),
    ],
)
def test_default_search_recovers_a_planted_pose(searcher, tmp_path, tread, pose, invert):
    hit = searcher.search(planted(tmp_path / "p.png", tread, pose, invert=invert), SCALE).hits[0]
    assert (hit.id, hit.pose.mirrored) == (f"{tread + 1:05d}", pose.mirrored)
    assert hit.pose.angle_deg == pytest.approx(pose.angle_deg, abs=2.5)
    assert hit.pose.size == pytest.approx(pose.size, rel=0.04)
    assert (hit.pose.down_cm, hit.pose.right_cm) == pytest.approx((pose.down_cm, pose.right_cm), abs=0.5)
    found, affine = hit.parts[hit.parts["found"]], pose.affine()
    true_cm = found["reference_cm"] @ affine[:, :2].T + affine[:, 2] / PX_PER_CM
    assert np.median(np.linalg.norm(found["probe_cm"] - true_cm, axis=1)) < 0.25


def test_upright_search_neither_mirrors_nor_turns_far(searcher, tmp_path):
    probe = planted(tmp_path / "p.png", 1, Pose(True, 1, 90, 0, 0))
    poses = [hit.pose for hit in searcher.search(probe, SCALE, upright=True).hits]
    assert not any(pose.mirrored or abs(pose.angle_deg) > 30 for pose in poses)


def test_covered_parts_are_reported_as_not_found(searcher, tmp_path):
    picture = cases.reference(1, 2)
    picture[300:] = np.random.default_rng(0).integers(256, size=picture[300:].shape)
    Image.fromarray(picture).save(tmp_path / "p.png")
    parts = searcher.search(tmp_path / "p.png", SCALE, upright=True).hits[0].parts
    down_cm, middle = parts["reference_cm"][:, 0], np.abs(parts["reference_cm"][:, 1]) < 3
    assert parts["found"][middle & (down_cm < -2) & (down_cm > -12)].mean() > 0.9
    assert parts["found"][middle & (down_cm > 3)].mean() < 0.2


def test_a_mask_chooses_between_two_prints(searcher, tmp_path):
    Image.fromarray(np.hstack([cases.reference(1, 4), cases.reference(1, 7)])).save(tmp_path / "two.png")
    left = np.indices((592, 480))[1] < 240
    for area, expected in ((left, "00005"), (~left, "00008")):
        Image.fromarray(area).save(tmp_path / "mask.png")
        first, second = searcher.search(
            tmp_path / "two.png", SCALE, upright=True, top=2, mask=tmp_path / "mask.png"
        ).hits
        assert first.id == expected
        assert first.score > 2 * second.score


def test_the_shortlist_is_global_and_top_or_exhaustive_enlarge_it(index, searcher, probe, monkeypatch):
    monkeypatch.setattr("outsole.cluster.ranking.SHORTLIST", 4)
    whole = searcher.search(probe, SCALE, upright=True, top=3, rank_all=True)
    assert (len(whole.ranking.scores), sorted(whole.ranking.ids)) == (4, searcher.ids())
    with Searcher(index, workers=2) as split:
        assert listing(split.search(probe, SCALE, upright=True, top=3)) == listing(whole)
    assert len(searcher.search(probe, SCALE, upright=True, top=9).hits) == 9
    assert len(searcher.search(probe, SCALE, upright=True, top=1, exhaustive=True).ranking.scores) == REFERENCES


def test_ties_at_the_cut_break_by_id_however_the_gallery_is_split(data, probe, tmp_path, monkeypatch):
    monkeypatch.setattr("outsole.cluster.ranking.SHORTLIST", 2)
    for number, name in enumerate("dbeac"):
        (copy := tmp_path / f"{name}.png").write_bytes((data / "references/00001.png").read_bytes())
        if number:
            outsole.add_references(tmp_path / "index", [copy], SCALE)
        else:
            outsole.build_index(copy, tmp_path / "index", SCALE)
    for workers in (1, 2, 5):
        with Searcher(tmp_path / "index", workers=workers) as searcher:
            assert [hit.id for hit in searcher.search(probe, SCALE, upright=True, top=2).hits] == ["a", "b"]


def test_the_glance_keeps_the_best_and_every_reference_keeps_a_rank(index, searcher, probe, monkeypatch):
    exact = searcher.search(probe, SCALE, upright=True, top=2, exhaustive=True)
    monkeypatch.setattr("outsole.cluster.ranking.MATCHED", 4)
    monkeypatch.setattr("outsole.cluster.ranking.MATCHED_SHARE", 600)
    for workers in (1, 3):
        with Searcher(index, workers=workers) as split:
            glanced = split.search(probe, SCALE, upright=True, top=2, rank_all=True)
        assert listing(glanced)[0] == listing(exact)[0] and len(glanced.ranking.scores) == 4
        assert glanced.ranking.ranks.tolist() == list(range(1, REFERENCES + 1))


def test_the_best_of_several_areas_takes_each_best_score_and_a_tie_counts_against():
    first = Ranking(list("abcde"), np.array([1, 2, 3, 4, 5]), np.array([9.0, 5]), ["a here"])
    second = Ranking(list("cafeb"), np.array([1, 2, 4, 4, 5]), np.array([5.0, 1]), ["c there"])
    both = best_of([first, second])
    assert (both.ids, both.scores.tolist(), both.matches) == (list("abcdef"), [9, 5, 5], ["a here"])
    assert [both.rank(name) for name in "abcdef"] == [1, 3, 3, 6, 6, 6]


@pytest.mark.parametrize("shape", [(30, 30), (30, 900), (700, 31)])
def test_probes_and_references_of_extreme_shapes(tmp_path, shape):
    picture = np.tile(cases.reference(1, 0)[100:260, 60:180], (5, 8))[: shape[0], : shape[1]]
    Image.fromarray(picture).save(tmp_path / "odd.png")
    outsole.build_index(tmp_path / "odd.png", tmp_path / "index", SCALE)
    with Searcher(tmp_path / "index") as searcher:
        (hit,) = searcher.search(tmp_path / "odd.png", SCALE, upright=True).hits
    assert hit.parts["found"].any()


def test_a_closed_searcher_says_so(index, probe):
    with Searcher(index) as searcher:
        pass
    with pytest.raises(InputError, match="closed"):
        searcher.search(probe, SCALE)
