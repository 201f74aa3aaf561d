"""Where a scale comes from, and how a scanned sole is cut out of its sheet."""

import json
import os
import shutil
from contextlib import suppress

import cv2
import numpy as np
import pytest
from conftest import SCALE, gallery_of, run, shared
from PIL import ExifTags, Image, ImageDraw

import outsole
from outsole import AnyScale, InputError, Scale, SoleLength
from outsole.engine.synth import cases
from outsole.index_builder.images import read_image, read_reference
from outsole.index_builder.probes import Marks, read_prints
from outsole.index_builder.trimming import trimmed

SOLE = cases.reference(1, 3)  # on white, and 29 cm long


def sheet(angle=0, border=False):
    """At 20 px/cm."""
    image = Image.fromarray(np.pad(SOLE, ((70, 90), (90, 60)), constant_values=255))
    if border:
        ImageDraw.Draw(image).rectangle((20, 20, image.width - 20, image.height - 20), outline=0, width=3)
    return image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)


def scale_of(path, given=None):
    return read_prints(path, given, Marks())[0].scale


def tagged(path, image, dpi, ppcm=20, **options):
    """Enlarged, so that a picture at `ppcm` really has that resolution."""
    image.resize([round(side * dpi / 2.54 / ppcm) for side in image.size]).save(path, dpi=(dpi, dpi), **options)
    return path


def with_ruler(step_px, long_every=5):
    """Part of a print, with ticks below it."""
    pixels = np.full((700, 1100), 230, np.uint8)
    pixels[:450] = cv2.resize(SOLE[100:200], (1100, 450))
    for mark in range(int(1000 / step_px)):
        left = 50 + round(mark * step_px)
        pixels[500 : 530 if mark % long_every else 560, left : left + 3] = 0
    return Image.fromarray(pixels)


@pytest.mark.parametrize(("angle", "border"), [(0, True), (14, False), (-33, True), (90, False), (172, False)])
def test_a_reference_is_cut_out_of_its_sheet_and_set_toe_up(searcher, angle, border):
    cut = trimmed(np.array(sheet(angle, border)))
    assert (cut.shape[0] < 620, cut.shape[1] < 250) == (True, True)
    hit = searcher.search_pixels(cut, upright=True, top=1).hits[0]
    assert (hit.id, hit.pose.angle_deg, hit.pose.size) == ("00004", pytest.approx(0, abs=6), pytest.approx(1, abs=0.06))


@pytest.mark.parametrize(("number", "angle"), [(1, 115), (1, 5), (2, 90), (3, 40)])
def test_a_turned_scan_loses_its_ruler_border(number, angle):
    scan = Image.fromarray(read_image(sorted(shared("scans").glob("*.tiff"))[number], Scale.from_dpi(300)))
    turned = scan.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    assert trimmed(np.array(turned)).shape == pytest.approx(trimmed(np.array(scan)).shape, abs=15)


def test_tight_crops_pairs_and_scene_prints_stay_as_they_are(tmp_path):
    for picture in (SOLE, np.pad(np.hstack([SOLE, SOLE]), 50, constant_values=255)):
        assert trimmed(picture) is picture
    sheet(20).save(path := tmp_path / "print.png")
    np.testing.assert_array_equal(read_reference(path, SCALE, "scene"), read_image(path, SCALE))


def test_a_tag_counts_with_a_whole_sole_of_plausible_length_unless_it_is_a_cameras(tmp_path):
    scale = scale_of(tagged(tmp_path / "scan.png", sheet(10), 150))
    assert (scale.ppcm, "whole sole" in scale.source) == (pytest.approx(150 / 2.54), True)
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "NIKON"
    with pytest.raises(InputError, match="a camera's"):
        scale_of(tagged(tmp_path / "camera.jpg", sheet(10), 150, exif=exif))
    with pytest.raises(InputError, match="scale is unknown"):
        scale_of(tagged(tmp_path / "half.jpg", sheet(10), 150, ppcm=40))
    with pytest.raises(InputError, match="scale is unknown"):
        outsole.build_index(tmp_path / "scan.png", tmp_path / "index", kind="photograph")


@pytest.mark.parametrize(
    ("step_mm", "long_every", "counts"), [(1, 5, True), (1.1, 5, False), (0.5, 5, False), (1, 2, False), (1, 1, False)]
)
def test_a_tag_counts_with_a_ruler_that_agrees(tmp_path, step_mm, long_every, counts):
    with_ruler(step_mm * 300 / 25.4, long_every).save(path := tmp_path / "lift.jpg", dpi=(300, 300), quality=90)
    if counts:
        assert scale_of(path).source == "the file's tag of 300 dpi, confirmed by a ruler"
    else:
        with pytest.raises(InputError, match="Neither a ruler nor a whole sole"):
            scale_of(path)


def test_scene_photographs_saved_at_300_dpi_are_searched_at_their_rulers_scale_or_not_at_all(tmp_path):
    read = []
    for number, photo in enumerate(sorted(shared("fid300/photos").iterdir())[::15]):
        image = Image.open(photo).convert("L")
        image.resize([side * (1 + number % 4) for side in image.size]).save(tmp_path / "p.jpg", dpi=(300, 300))
        with suppress(InputError):
            read.append(scale_of(tmp_path / "p.jpg").ppcm / (1 + number % 4))
    assert len(read) > 5
    assert read == pytest.approx([20] * len(read), rel=0.06)


def test_real_scans_are_added_with_no_scale_and_find_their_own_shoe_with_or_without_their_border(index, tmp_path):
    """OUTSOLE_TEST_INDEX names another index to add them to a copy of, such as that of FID-300."""
    scans, grown = sorted(shared("scans").glob("*.tiff")), tmp_path / "index"
    shutil.copytree(os.environ.get("OUTSOLE_TEST_INDEX", index), grown)
    assert run("index", "add", grown, *scans[::2]).exit_code == 0
    with outsole.Searcher(grown) as searcher:
        for earlier, later in zip(scans[::2], scans[1::2], strict=True):
            assert searcher.picture(earlier.stem).shape < (620, 0)
            image = Image.open(later).convert("L")
            image.crop((170, 170, image.width - 170, image.height - 170)).save(tmp_path / "cut.tif", dpi=(300, 300))
            for probe, proof in ((later, "a ruler"), (tmp_path / "cut.tif", "a whole sole")):
                result = searcher.search(probe)
                assert (result.hits[0].id, proof in result.scale.source) == (earlier.stem, True)


def test_a_sole_length_is_assumed_only_when_asked_and_is_recorded_with_the_kind(tmp_path):
    sheet(25).resize([side * 3 // 2 for side in sheet(25).size]).save(path := tmp_path / "shop.png")
    assert run("index", "build", path, tmp_path / "index").exit_code == 1
    assert run("index", "build", path, tmp_path / "index", "--sole-length", 29, "--kind", "photograph").exit_code == 0
    (reference,) = outsole.list_references(tmp_path / "index")
    assert (reference.kind, reference.scale.source) == ("photograph", "assumed from a sole length of 29 cm")
    assert reference.scale.ppcm == pytest.approx(30, rel=0.03)
    Image.fromarray(SOLE[100:300, 40:200]).save(path)
    with pytest.raises(InputError, match="no whole sole"):
        scale_of(path, SoleLength(29))


def test_a_table_gives_each_reference_and_probe_its_own_scale(soles, fragment, tmp_path):
    gallery = gallery_of(soles, tmp_path / "in", "a.png", "b.png", "c.png", "d.png")
    (table := tmp_path / "soles.csv").write_text("id;DPI\na;50,8\nb;40 dpi\nc;\nd;high\n")
    report = outsole.build_index(gallery, index := tmp_path / "index", metadata=table)
    assert report.scales == {"20 px/cm (50.8 dpi in a table)": 1, "15.75 px/cm (40 dpi in a table)": 1}
    assert ["scale is unknown" in report.failures[0], "'high'" in report.failures[1]] == [True, True]
    Image.open(fragment).resize((128, 128)).save(tmp_path / "p.png")
    table.write_text("probe,reference,ppcm\np.png,a,40\n")
    (result,) = json.loads(run("search", index, tmp_path / "p.png", "--scales", table, "--format", "json").stdout)[
        "results"
    ]
    assert (result["scale"]["ppcm"], result["hits"][0]["id"]) == (40, "a")
    assert json.loads(run("eval", index, table, "--format", "json").stdout)["probes"][0]["rank"] == 1


@pytest.mark.parametrize("arms", [(0, 1), (1, 0)])
def test_four_points_on_an_l_correct_perspective_and_never_mirror(searcher, tmp_path, arms):
    corners = np.float32([[0, 0], [240, 0], [240, 592], [0, 592]])
    slant = cv2.getPerspectiveTransform(corners, np.float32([[130, 40], [430, 40], [540, 900], [20, 900]]))
    Image.fromarray(cv2.warpPerspective(SOLE, slant, (560, 940), borderValue=255)).save(path := tmp_path / "p.png")
    places = np.float32([[3, 0], [12, 0], [0, 5], [0, 25]])
    points = np.c_[cv2.perspectiveTransform(places[None] * 20, slant)[0], places[:, arms]].tolist()
    result = searcher.search(path, Scale.from_points(points), upright=True, top=2)
    assert result.hits[0].id == "00004"
    assert cv2.matchTemplate(result.seen.picture, SOLE[20:-20, 20:-20], cv2.TM_CCOEFF_NORMED).max() > 0.85
    with pytest.raises(InputError, match="order"):
        Scale.from_points([[*points[0][:2], *points[1][2:]], [*points[1][:2], *points[0][2:]], *points[2:]])
    with pytest.raises(InputError, match="in a line"):
        Scale.from_points([[0, 0, 0, 0], [10, 0, 1, 0], [20, 0, 2, 0], [0, 10, 0, 1]])


def test_a_print_with_no_scale_is_searched_at_many_sizes_when_asked(searcher, tmp_path):
    Image.fromarray(cases.reference(1, 1)[60:300, 40:200]).resize((480, 720)).save(path := tmp_path / "p.png")
    result = searcher.search(path, AnyScale(), upright=True, top=5)
    assert (result.hits[0].id, result.scale.source.startswith("unknown")) == ("00002", True)
    assert result.scale.ppcm * result.hits[0].pose.size == pytest.approx(60, rel=0.08)
    assert result.sizes[1] / result.sizes[0] > 8
    assert [hit.score for hit in result.hits] == sorted((hit.score for hit in result.hits), reverse=True)
