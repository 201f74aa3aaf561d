"""Searching a photograph that nobody has cropped."""

import json

import numpy as np
import pytest
from conftest import SCALE, listing, replayed, run
from PIL import Image

import outsole
from outsole.engine.masks.locator import Locator, Outline, Survey


@pytest.fixture(scope="module")
def photo(data, tmp_path_factory):
    """Prints of the references 00001 and 00002, at 40 px/cm."""
    floor = np.random.default_rng(0).normal(190, 12, (440, 620))
    for name, left in (("00001", 20), ("00002", 380)):
        floor[30:410, left : left + 220] *= np.asarray(Image.open(data / f"references/{name}.png"))[:380, :220] / 255
    path = tmp_path_factory.mktemp("photo") / "two.png"
    Image.fromarray(floor.astype(np.uint8)).resize((1240, 880)).save(path)
    return path


@pytest.fixture(scope="module")
def found(searcher, photo):
    return searcher.search(photo, outsole.Scale(40), top=3)


def test_each_print_gets_a_list_of_its_own_and_both_lead_the_common_one(found):
    assert {own.hits[0].id for own in found.prints} == {hit.id for hit in found.hits[:2]} == {"00001", "00002"}
    assert found.hits[0].score >= max(own.hits[0].score for own in found.prints)


def test_a_located_outline_given_back_repeats_its_list_and_its_report_replays(searcher, photo, found):
    again = searcher.search(photo, outsole.Scale(40), top=3, outline=found.prints[1].outline)
    assert listing(again) == listing(found.prints[1]) and not again.prints
    for result in (again, found):
        assert replayed(outsole.report(searcher, result, references=[])) == [hit[:2] for hit in listing(result)]


def test_the_command_lists_the_prints_unless_told_to_search_the_whole(index, photo, found):
    arguments = "search", index, photo, "--ppcm=40", "--upright", "--top=2"
    assert "Print 2 alone" in run(*arguments).stdout
    (located,), (whole,) = (
        json.loads(run(*arguments, "--format=json", *more).stdout)["results"] for more in ((), ("--whole",))
    )
    assert [own["outline"] for own in located["prints"]] == [list(map(list, own.outline)) for own in found.prints]
    assert [len(own["hits"]) for own in located["prints"]] == [2, 2] and not whole["prints"]


def test_a_reference_beyond_the_list_is_explained_in_the_same_areas(searcher, photo, found):
    shorter = searcher.search(photo, outsole.Scale(40), top=1)
    assert outsole.explain(searcher, shorter, found.hits[1].id).hit.score == found.hits[1].score


@pytest.mark.parametrize("outlined", [True, False])
def test_a_wrong_outline_or_none_does_not_hide_the_right_sole(searcher, data, tmp_path, monkeypatch, outlined):
    picture = np.random.default_rng(0).normal(200, 8, (400, 400)).clip(0, 255).astype(np.uint8)
    picture[:, :180] = np.asarray(Image.open(data / "references/00003.png"))[100:500, 30:210]
    Image.fromarray(picture).save(tmp_path / "photo.png")
    beside = Outline(np.array([[250.0, 20], [390, 20], [390, 380], [250, 380]]), 0.99, "whole sole")
    foreign = (np.indices(picture.shape)[1] < 200) & (not outlined)
    monkeypatch.setattr(Locator, "survey", lambda *_: Survey([beside] * outlined, foreign))
    result = searcher.search(tmp_path / "photo.png", SCALE, upright=True)
    assert (result.hits[0].id, result.hits[0].strong, len(result.prints)) == ("00003", True, outlined)


def test_a_cropped_print_is_searched_as_it_is(searcher, data, tmp_path):
    Image.open(data / "references/00003.png").crop((20, 40, 220, 320)).save(probe := tmp_path / "crop.png")
    assert listing(searcher.search(probe, SCALE)) == listing(searcher.search(probe, SCALE, whole=True))


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        ("1,2,3,4", "three corners"),
        ("1,2,3,4,5,6,7", "three corners"),
        ("0,0,9,9,1e9,0", "far outside"),
        ("0,0,nan,9,9,0", "far outside"),
        ("-9,-9,-9,-50,-50,-9", "leaves nothing"),
    ],
)
def test_a_bad_outline_is_refused(index, probe, outline, cause):
    done = run("search", index, probe, "--ppcm=20", f"--outline={outline}")
    assert done.exit_code == 1 and cause in done.stderr
