"""Accuracy on generated prints. The floors lie a little below what the shipped model reaches."""

import json

import numpy as np
import pytest
from conftest import SCALE, run
from PIL import Image, ImageOps

import outsole
from outsole.engine.scan import Codes
from outsole.engine.synth import cases

SEED, SOLES, PRINTS, SIZED = 2, 110, 24, 3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy") / "data"
    outsole.synthesise(folder, SOLES, seed=SEED)
    for number in range(SIZED):
        Image.fromarray(cases.sized(SEED + 1, number, 29, True)[0]).save(folder / f"references/sized-{number}.png")
    outsole.build_index(folder / "references", folder / "index", SCALE)
    return folder


@pytest.fixture(scope="module")
def find(folder):
    with outsole.Searcher(folder / "index") as searcher:

        def search(picture, **options):
            (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(folder / "probe.png")
            return searcher.search(folder / "probe.png", SCALE, **{"upright": True} | options)

        yield search


def test_scene_prints_are_found_and_flagged(find):
    hits = [(find(cases.probe(SEED, n, n)).hits[0], f"{n + 1:05d}") for n in range(PRINTS)]
    assert sum(hit.id == truth for hit, truth in hits) >= 18
    assert sum(hit.id == truth and hit.strong for hit, truth in hits) >= 8


def test_a_sole_that_is_absent_has_no_strong_candidate(find, searcher, tmp_path):
    for number in range(8):
        Image.fromarray(picture := cases.probe(SEED, number, SOLES + number)).save(tmp_path / "p.png")
        for result in (find(picture), searcher.search(tmp_path / "p.png", SCALE, upright=True)):
            chances = [hit.by_chance for hit in result.hits]
            assert not any(hit.strong for hit in result.hits)
            assert chances == sorted(chances)
            assert chances[-1] <= result.searched


def test_a_print_that_is_turned_mirrored_or_inverted_finds_the_same_sole(find):
    for number, fill in enumerate((0, 128, 255)):
        picture = Image.fromarray(cases.probe(SEED, number, number))
        plain, inverted = find(picture).hits[0], find(ImageOps.invert(picture)).hits[0]
        turned = ImageOps.mirror(picture).rotate(37 + 100 * number, Image.Resampling.BICUBIC, True, fillcolor=fill)
        other = find(turned, upright=False).hits[0]
        assert (inverted.id, inverted.score) == (plain.id, plain.score)
        assert (other.id, other.score) == (plain.id, pytest.approx(plain.score, rel=0.4))


@pytest.mark.parametrize("scales", [True, False])
@pytest.mark.parametrize("length_cm", [22, 34])
def test_one_reference_finds_every_adult_size(find, length_cm, scales):
    results = [find(cases.sized(SEED + 1, number, length_cm, scales)[1]) for number in range(SIZED)]
    found = [result.hits[0] for number, result in enumerate(results) if result.hits[0].id == f"sized-{number}"]
    assert len(found) >= SIZED - 1
    assert max(found, key=lambda hit: hit.score).pose.size == pytest.approx(length_cm / 29 if scales else 1, rel=0.1)
    assert results[0].sizes[0] <= 22 / 29 < 34 / 29 <= results[0].sizes[1]


def test_a_clear_print_passes_the_sieve_of_a_large_gallery_unlike_many_wrong_poses(model):
    codes, passed = Codes.pack([model.encode(cases.reference(SEED, number)).codes for number in range(6)]), []
    for number in range(3):
        picture = np.ascontiguousarray(np.rot90(cases.reference(SEED, number)[60:260], number))
        whole, sieved = (model.scan(model.prepare(picture, None, not number, size), codes) for size in (6, 10**6))
        assert whole[0][number] == sieved[0][number]
        passed += (sieved[1] > 0).ravel().tolist()
    assert np.mean(passed) < 0.8


def test_the_list_says_what_was_searched_and_what_it_does_not_mean(folder, tmp_path):
    Image.fromarray(cases.probe(SEED, 0, SOLES)).save(tmp_path / "absent.png")
    arguments = "search", folder / "index", "--ppcm", 20, "--upright"
    table = run(*arguments, tmp_path / "absent.png").stdout
    assert "Sizes from 0.76 to 1.24" in table
    assert "no strong candidate. That excludes no sole" in table
    assert "not the weight of evidence" in table
    probes = folder / "references/00002.png", tmp_path / "absent.png"
    present, absent = json.loads(run(*arguments, *probes, "--at-once", 2, "--format", "json").stdout)["results"]
    assert [hit["id"] for hit in present["hits"] if hit["strong"]] == ["00002"]
    assert absent["hits"][0]["by_chance"] > 1000 * present["hits"][0]["by_chance"]
