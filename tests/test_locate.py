import json
import math

import cv2
import numpy as np
import pytest
from conftest import SCALE, run, shared
from PIL import Image, ImageOps

import outsole
from outsole.engine import symmetry
from outsole.engine.masks import hypotheses
from outsole.engine.masks.cues import cues, moved
from outsole.engine.masks.features import moved_vectors
from outsole.engine.masks.merging import merge
from outsole.engine.masks.polygons import as_xy, common
from outsole.engine.synth import cases
from outsole.engine.synth.photographs import photograph
from outsole.index_builder.frames import Frame
from outsole.index_builder.locator import shipped_locator

SEED = 32


def overlap(first, second):
    """By counting pixels."""
    a, b = (cv2.fillPoly(np.zeros((2000, 2000), np.uint8), [np.int32(np.rint(own))], 1) for own in (first, second))
    return (a & b).sum() / (a | b).sum()


def planted(shape, *places, rows=slice(None)):
    """A floor with a print at each (x, y, degrees), and the box of each."""
    floor = cv2.GaussianBlur(np.random.default_rng(SEED).normal(170, 25, shape), (0, 0), 1)
    boxes = []
    for number, (x, y, degrees) in enumerate(places):
        ink = np.zeros((592, 240))
        ink[rows] = cases.tread(SEED, 2 * number)[rows]
        affine = cv2.getRotationMatrix2D((120, 296), degrees, 0.93) + np.array([[0, 0, x - 120], [0, 0, y - 296]])
        laid = cv2.warpAffine(ink, affine, shape[::-1])
        floor -= 70 * laid
        boxes.append(cv2.boxPoints(cv2.minAreaRect(cv2.findNonZero(np.uint8(laid > 0.5)))))
    return floor.astype(np.uint8), boxes


@pytest.fixture(scope="module")
def locator():
    return shipped_locator()


@pytest.fixture(scope="module")
def treads():
    return [cases.tread(SEED, number) for number in range(6)]


@pytest.fixture(scope="module")
def scene():
    image, (box,) = planted((520, 800), (450, 230, 70))
    return image, box


def test_generated_prints_are_outlined_and_what_is_foreign_spares_them(locator, treads):
    overlaps, extra, spared, caught = [], 0, [], []
    for number in range(16):
        image, (step,), ground = photograph(np.random.default_rng([SEED, number]), treads, 1)
        outlines, foreign = locator.survey(image)
        overlaps.append(overlap(outlines[0].polygon, step.outline) if outlines else 0)
        extra += len(outlines) > 1
        spared.append(1 - foreign[ground & (cv2.fillPoly(0 * image, [np.int32(step.outline)], 1) > 0)].mean())
        caught.extend(foreign[~ground][::50])
    assert np.median(overlaps) > 0.65 and extra <= 1
    assert np.mean(spared) > 0.99 and np.mean(caught) > 0.7


def test_most_photographs_with_no_print_get_no_outline(locator, treads):
    empty = [photograph(np.random.default_rng([SEED, number]), treads, 0).image for number in range(12)]
    assert sum(bool(locator.locate(image)) for image in empty) < len(empty) / 2
    assert locator.locate(planted((450, 600))[0]) == []


def test_each_of_two_prints_gets_its_own_outline(locator):
    image, boxes = planted((800, 1000), (150, 400, 5), (750, 420, -35))
    outlines = locator.locate(image)
    assert [own.aspect for own in outlines] == ["whole sole"] * 2
    assert all(max(overlap(own.polygon, box) for own in outlines) > 0.65 for box in boxes)
    assert 1 >= outlines[0].confidence >= outlines[1].confidence > 0


def test_toe_and_heel_of_one_step_are_one_print(locator):
    image, (box,) = planted((700, 700), (350, 350, 40), rows=np.r_[:230, 410:592])
    (outline,) = locator.locate(image)
    assert outline.aspect == "whole sole" and overlap(outline.polygon, box) > 0.65


def test_a_part_of_a_sole_is_not_called_whole(locator):
    image, (box,) = planted((600, 600), (300, 400, 10), rows=slice(260))
    (outline,) = locator.locate(image)
    assert outline.aspect != "whole sole" and overlap(outline.polygon, box) > 0.6


def test_a_cropped_print_is_outlined_whole(locator):
    crops = [cases.probe(SEED, number, number) for number in range(8)]
    found = [locator.locate(crop) for crop in crops]
    assert all(len(outlines) == 1 for outlines in found)
    assert np.median([cv2.contourArea(own[0].polygon) / crop.size for own, crop in zip(found, crops, strict=True)]) == 1


def test_inversion_changes_nothing(locator, treads):
    image = photograph(np.random.default_rng(SEED), treads, 1).image
    first, second = (locator.survey(own) for own in (image, 255 - image))
    assert first.outlines and (first.foreign == second.foreign).all()
    for a, b in zip(first.outlines, second.outlines, strict=True):
        assert (a.polygon.tolist(), a.confidence, a.aspect) == (b.polygon.tolist(), b.confidence, b.aspect)


@pytest.mark.parametrize("shape", [(30, 30), (30, 1600), (1600, 31), (97, 33), (1600, 1600)])
def test_any_size_gives_outlines_within_the_picture(locator, shape):
    ink = np.tile(cases.reference(SEED, 0)[60:, 60:], (4, 9))[: shape[0], : shape[1]]
    outlines, foreign = locator.survey(ink)
    assert foreign.shape == shape
    for own in outlines:
        assert 3 <= len(own.polygon) <= 12 and (own.polygon >= 0).all() and (own.polygon <= shape[::-1]).all()
    assert shape == (1600, 1600) or not any(locator.locate(np.full(shape, level, np.uint8)) for level in (0, 128))


@pytest.mark.parametrize("by", [1, 4, 7])
def test_symmetries_move_cues_and_vectors_as_they_move_the_picture(locator, scene, by):
    image = scene[0][100:292, 300:556]
    expected = cues(locator.basis, np.ascontiguousarray(symmetry.move(image, by)))
    assert abs(moved(cues(locator.basis, image), by).astype(int) - expected).max() <= 2
    down, right = symmetry.matrix(by) @ [1, 2]
    axis, centre = moved_vectors(np.array([0, 0, 0, 3, 4, 2, 1]), by)
    assert centre == pytest.approx(complex(right, down)) and axis == pytest.approx(centre**2)


def test_the_kernel_is_near_the_exact_chi_squared_one():
    rng = np.random.default_rng(SEED)
    counts = np.array([rng.multinomial(256, rng.dirichlet(np.ones(40))) for _ in range(16)])
    vectors = hypotheses.mapped(counts)
    exact = [
        [math.exp(-sum((x - y) ** 2 / (x + y) for x, y in zip(a, b, strict=True) if x + y) / 256) for b in counts]
        for a in counts
    ]
    assert hypotheses.similarities(vectors, vectors, 1.0) == pytest.approx(np.array(exact), abs=0.06)


def test_merging_weighs_masks_by_confidence_and_keeps_prints_apart():
    masks = np.zeros((3, 10, 30), np.uint8)
    masks[0, :, :10], masks[1, :, 2:12], masks[2, :, 20:] = 255, 255, 255
    first, second = merge(masks, np.array([0.9, 0.3, 0.5]))
    assert first.mask[0, [0, 5, 11, 25]] == pytest.approx([0.75 * 255, 255, 0.25 * 255, 0])
    assert (second.mask == masks[2]).all() and first.confidence > second.confidence


def test_polygons_are_cut_even_along_their_own_sides():
    square = np.array([0, 4, 4 + 4j, 4j])
    areas = [cv2.contourArea(as_xy(common(square, square + shift))) for shift in (0, 1, 1 + 2j)]
    assert areas == [16, 12, 6] and not len(common(square, square + 5))


def test_outlines_are_in_the_pixels_that_a_viewer_shows(scene, tmp_path):
    image, box = scene
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(image).resize((2000, 1300)).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    assert ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).size == (2000, 1300)
    (found,) = outsole.locate(tmp_path / "a.jpg", outsole.Scale(50)).prints
    assert overlap(found.polygon, 2.5 * box) > 0.7


def test_outlines_follow_a_corrected_perspective(scene):
    image, box = scene
    corners = np.float32([[0, 0], [800, 0], [800, 520], [0, 520]])
    seen = np.float32([[180, 60], [1050, 20], [1190, 780], [10, 690]])
    homography = cv2.getPerspectiveTransform(corners, seen)
    slanted = cv2.warpPerspective(image, homography, (1200, 800), borderValue=170)
    scale = outsole.Scale.from_points(np.c_[seen, corners / 20].tolist())
    (found,) = outsole.locate(outsole.Upload.of("slanted", slanted), scale).prints
    assert overlap(found.polygon, cv2.perspectiveTransform(box[None], homography)[0]) > 0.6
    frame, spot = Frame((1200, 800), scale), cv2.circle(np.zeros_like(slanted), (300, 150), 8, 255, -1)
    centre = np.argwhere(frame.resample(Image.fromarray(spot)) > 127).mean(0)[::-1] + 0.5
    assert frame.to_file(centre + np.array([[0, 0], [9, 0], [0, 9]]))[0] == pytest.approx([300.5, 150.5], abs=0.5)
    everything = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 5000
    assert cv2.contourArea(np.float32(frame.to_file(everything))) == pytest.approx(960_000, 1e-4)


def test_a_crop_s_corners_map_back_to_the_file():
    frame = Frame((1000, 800), outsole.Scale(40), (100, 200, 500, 600))
    triangle = frame.to_file(np.array([[0, 0], [200, 0], [100, 50]]))
    assert triangle == pytest.approx(np.array([[100, 200], [500, 200], [300, 300]]))


def test_the_command_lists_draws_and_survives_a_bad_file(scene, tmp_path):
    Image.fromarray(scene[0]).save(photo := tmp_path / "photo.png")
    Image.new("L", (400, 300), 200).save(blank := tmp_path / "blank.png")
    (bad := tmp_path / "bad.jpg").write_bytes(photo.read_bytes()[:500])
    done = run("locate", bad, photo, blank, "--ppcm", 20, "--format", "json")
    answer = json.loads(done.stdout)
    assert done.exit_code == 1 and "bad.jpg" in done.stderr and len(answer["errors"]) == 1
    first, second = answer["results"]
    assert (first["probe"], first["ppcm"], second["prints"]) == (str(photo), 20, [])
    assert overlap(first["prints"][0]["outline"], scene[1]) > 0.7
    done = run("locate", photo, "--dpi", 50.8, "--picture", tmp_path / "drawn.png")
    assert "given as 50.8 dpi" in done.stdout and "whole sole" in done.stdout
    assert Image.open(tmp_path / "drawn.png").width > 500
    assert run("locate", photo, blank, "--picture", tmp_path / "two.png").exit_code == 2
    assert "Check the scale" in run("locate", photo, "--ppcm", 2).stderr


def test_a_photograph_with_no_scale_is_still_outlined(scene, tmp_path):
    Image.fromarray(scene[0]).resize((1600, 1040)).save(tmp_path / "photo.png")
    (result,) = json.loads(run("locate", tmp_path / "photo.png", "--format", "json").stdout)["results"]
    assert result["ppcm"] is None and overlap(result["prints"][0]["outline"], 2 * scene[1]) > 0.55


def test_outlines_overlap_the_crops_of_real_photographs():
    rows = [line.split(",") for line in shared("fid300/photo_boxes.csv").read_text().split()[1::6]]
    overlaps = []
    for name, *corners in rows:
        prints = outsole.locate(shared("fid300") / name, SCALE).prints
        overlaps.append(overlap(prints[0].polygon, np.array(corners, float).reshape(4, 2)) if prints else 0)
    assert np.median(overlaps) >= 0.55
