"""Comparisons, and the reports that hold them."""

import html
from hashlib import sha256

import cv2
import numpy as np
import pytest
from conftest import SCALE, replayed, run
from PIL import Image
from serving import HOSTILE

import outsole
from outsole.engine.synth import cases
from outsole.index_builder import probes


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize(("mirrored", "inverted"), [(False, False), (True, True)])
def test_a_comparison_aligns_the_reference_and_states_how(searcher, mirrored, inverted):
    piece = cases.reference(1, 1)[50:290, 50:190]
    rows, columns = np.indices(piece.shape, np.float32)
    piece = cv2.remap(piece, columns, rows + 3 * np.sin(rows / 35), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    piece = np.rot90(piece[:, ::-1] if mirrored else piece)
    result = searcher.search_pixels(np.ascontiguousarray(255 - piece if inverted else piece), top=1)
    comparison = outsole.explain(searcher, result, "00002")
    assert (comparison.hit.pose.mirrored, comparison.inverted) == (mirrored, inverted)
    top, left = cv2.minMaxLoc(cv2.matchTemplate(comparison.probe, result.seen.picture, cv2.TM_SQDIFF))[2][::-1]
    rigid, bent = (likeness(own[top:, left:][:140, :240], piece) for own in (comparison.reference, comparison.deformed))
    assert bent > max(rigid + 0.1, 0.3)
    text = " ".join(comparison.statements).lower()
    assert ("not mirrored" not in text, "not inverted" not in text) == (mirrored, inverted)
    assert ["size ratio" in text, "left" in text, "right" in text] == [True, False, False]


def test_explain_draws_any_reference_whatever_its_rank(index, fragment, tmp_path):
    arguments = ("explain", index, fragment, "00009", "--ppcm", 20, "--upright", "--top", 1, "--out")
    assert "00009: not among the first 1" in run(*arguments, tmp_path / "why.png").stdout
    assert Image.open(tmp_path / "why.png").width > 1000
    assert "exists" in run(*arguments, tmp_path / "why.png").stderr
    run(*arguments, tmp_path / "why.html")
    assert (tmp_path / "why.html").read_text("utf-8").count("Rigid overlay</figcaption>") == 1


@pytest.mark.parametrize(
    "scale",
    [
        ["--ruler", "3,4,60,9,2.9"],
        ["--any-scale"],
        [f"--scale-point={point}" for point in ("20,0,1,0", "62,1,3,0", "0,20,0,1", "1,61,0,3")],
    ],
)
def test_a_report_holds_its_evidence_as_text_and_replays_after_the_index_has_grown(
    soles, fragment, tmp_path, monkeypatch, scale
):
    monkeypatch.setattr(probes, "LENGTHS_CM", (2.5, 3.5))
    outsole.build_index(soles[0], index := tmp_path / "my index", SCALE, metadata={"s00": {"brand": HOSTILE}})
    outsole.add_references(index, soles[1:3], SCALE)
    (probe := tmp_path / "it's $(a) <b>.png").write_bytes(fragment.read_bytes())
    Image.fromarray(np.indices((64, 64))[0] < 60).save(mask := tmp_path / "mask.png")
    options = [*scale, "--mask", mask, "--crop=-5,2,60,64", "--paint-out", "6,0,0,9,30", "--where", f"brand={HOSTILE}"]
    case = ["--case", HOSTILE, "--examiner", "Zoë", "--keep", "s00", "--reject", "s01", "--report", tmp_path / "r.html"]
    done = run("search", index, probe, *options, "--upright", *case, "--format", "csv")
    assert done.exit_code == 0, done.stderr
    outsole.add_references(index, soles[3], SCALE)
    report = (tmp_path / "r.html").read_text("utf-8")
    assert [f"{name},{score}" in done.stdout for name, score in replayed(report)] == [True] * 3
    digests = [sha256(path.read_bytes()).hexdigest() for path in (probe, mask, *soles[:3])]
    for text in (*digests, HOSTILE, "Zoë", "rejected", "version 2", "not an identification", "with no standard"):
        assert text in html.unescape(report)
    assert not any(text in report for text in ("<img", "<script", "http://", "https://"))


def test_a_report_is_refused_if_the_file_has_changed_since_the_search(searcher, soles, tmp_path):
    (probe := tmp_path / "p.png").write_bytes(soles[0].read_bytes())
    result = searcher.search(probe, SCALE, upright=True)
    probe.write_bytes(soles[3].read_bytes())
    with pytest.raises(outsole.InputError, match="has changed"):
        outsole.report(searcher, result)


def test_a_crop_or_a_stroke_chooses_between_two_prints(searcher):
    two = np.hstack([cases.reference(1, number)[80:240, 50:190] for number in (4, 7)])
    assert searcher.search_pixels(two, upright=True, crop=(140, 160, 0, 0)).hits[0].id == "00005"
    assert searcher.search_pixels(two, upright=True, paint_out=[(140, 70, 0, 70, 160)]).hits[0].id == "00008"
    with pytest.raises(outsole.InputError, match="nothing to search"):
        searcher.search_pixels(two, paint_out=[(900, 70, 0)])
