"""Reading the scale from a ruler, and asking where it is in doubt."""

import json
import shlex

import numpy as np
import pytest
from conftest import run, shared
from PIL import ExifTags, Image, ImageDraw, ImageOps

import outsole
from outsole import InputError, SoleLength
from outsole.engine.synth import cases
from outsole.index_builder.decoding import opened
from outsole.index_builder.rulers import find_rulers
from outsole.index_builder.tags import scale_of
from outsole.reports import replay_command

PPCM = 60
#: A unit in cm, and for each number of divisions of it the length of their ticks in cm.
MILLIMETRES = 1, {1: 0.7, 2: 0.5, 10: 0.3}
TENTHS = 2.54, {1: 0.9, 2: 0.6, 10: 0.35}
METRIC = {
    "plain": MILLIMETRES,
    "no halves": (1, {1: 0.6, 10: 0.3}),
    "halves as long as wholes": (1, {2: 0.5, 10: 0.3}),
}
OTHERS = {
    "sixteenths": (2.54, {1: 1.1, 2: 0.9, 4: 0.7, 8: 0.5, 16: 0.3}),
    "sixteenths in few lengths": (2.54, {1: 1.2, 2: 0.9, 16: 0.5}),
    "eighths": (2.54, {1: 1.3, 2: 1, 8: 0.6}),
    "thirty-seconds": (2.54, {1: 0.9, 4: 0.7, 8: 0.5, 32: 0.3}),
    "twelfths": (2.54, {1: 1.3, 2: 1, 12: 0.6}),
    "tenths": TENTHS,
    "twentieths": (2.54, {1: 0.9, 2: 0.7, 10: 0.5, 20: 0.3}),
    "two millimetres": (1, {1: 0.8, 5: 0.5}),
    "halves only": (1, {1: 0.7, 2: 0.4}),
}


def photo(*rulers, length_cm=16, ground=170):
    """A sole at PPCM, with rulers beside it whose zeros lie at (60, 60), (60, 240) and so on."""
    image = Image.new("L", (31 * PPCM, 19 * PPCM), ground)
    sole = Image.fromarray((cases.reference(1, 3).T * (ground / 255)).astype(np.uint8))
    image.paste(sole.resize((sole.width * 3, sole.height * 3)), (40, 400))
    draw = ImageDraw.Draw(image)
    for top, (unit_cm, ticks) in zip((60, 240), rulers, strict=False):
        draw.rectangle((30, top, 90 + length_cm * PPCM, top + 130), 240)
        for parts, tick_cm in ticks.items():
            for x in 60 + np.arange(0, length_cm + 0.01, unit_cm / parts) * PPCM:
                draw.rectangle((round(x) - 1, top, round(x), top + tick_cm * PPCM), 20)
        for number in range(int(length_cm / unit_cm) + 1):
            place = 60 + number * unit_cm * PPCM, top + max(ticks.values()) * PPCM + 6
            draw.text(place, str(number), 20, font_size=26, anchor="mt")
    return image


def seen(image, zoom=1.0, angle=0):
    image = image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=90)
    return image.resize([round(side * zoom) for side in image.size], Image.Resampling.LANCZOS)


@pytest.fixture
def read(tmp_path):
    def read(image, given=None, **options):
        image.save(path := tmp_path / "photo.jpg", quality=90, **options)
        with opened(path) as picture:
            return scale_of(picture, given)

    return read


@pytest.mark.parametrize("seed", range(6))
def test_millimetres_are_read_at_any_size_and_angle_mirrored_or_inverted(read, seed):
    rng = np.random.default_rng(seed)
    image, zoom = photo([*METRIC.values()][seed % 3]), np.exp(rng.uniform(-0.9, 0.7))
    image = seen((ImageOps.mirror, ImageOps.invert)[seed % 2](image), zoom, rng.uniform(0, 360))
    assert read(image).ppcm == pytest.approx(PPCM * zoom, rel=0.005)


def test_the_ends_lie_on_centimetre_ticks_of_the_picture_as_a_viewer_shows_it(read):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    scale = read(photo(MILLIMETRES).transpose(Image.Transpose.ROTATE_90), exif=exif)
    xs, ys = np.reshape(scale.ends, (2, 2)).T
    assert xs / PPCM == pytest.approx(np.rint(xs / PPCM), abs=0.04)
    assert ((ys >= 60) & (ys <= 80)).all()
    assert round(np.ptp(xs) / PPCM) == scale.length_cm >= 14
    assert f"ruler: {scale.length_cm} cm from ({xs[0]:g}, {ys[0]:g})" in scale.source


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize(("zoom", "angle"), [(1, 0), (0.4, 33)])
def test_other_graduations_are_never_taken_for_centimetres(read, name, zoom, angle):
    with pytest.raises(InputError, match="scale is unknown"):
        read(seen(photo(OTHERS[name], length_cm=28), zoom, angle))


def test_half_millimetres_are_not_taken_for_millimetres():
    rulers = find_rulers(np.array(seen(photo((1, {1: 0.8, 2: 0.6, 10: 0.4, 20: 0.25})), 1.5)))
    assert {round(ruler.unit_px) for ruler in rulers} == {90}


def test_a_ruler_with_both_units_is_read_in_centimetres_and_tenths_of_an_inch_prove_short_ticks(read):
    short = 1, {1: 0.4, 2: 0.25, 10: 0.15}
    with pytest.raises(InputError, match="unit may not be centimetres"):
        read(photo(short))
    for rulers in ((short, TENTHS), (OTHERS["sixteenths"], MILLIMETRES)):
        assert read(photo(*rulers, length_cm=20)).ppcm == pytest.approx(PPCM, rel=0.005)
    assert read(photo(short, length_cm=29)).ppcm == pytest.approx(PPCM, rel=0.005)


def test_rulers_that_disagree_and_one_in_steep_perspective_ask(read):
    image = photo(MILLIMETRES, length_cm=28)
    slanted = image.transform(image.size, Image.Transform.PERSPECTIVE, (1, 0, 0, 0, 1, 0, -7e-5, 0), Image.BICUBIC)
    for picture in (slanted, photo(MILLIMETRES, (1.15, MILLIMETRES[1]))):
        with pytest.raises(InputError, match="--scale-point"):
            read(picture)


def test_treads_grids_blocks_noise_and_slivers_are_no_rulers():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:600, :900]
    graph_paper = 255 - sum(60 * ((x % step == 0) | (y % step == 0)) for step in (4, 20, 40))
    blocks = 255 * ((x // 20 % 2 == 0) & (abs(y - 300) < 8))
    noise = [rng.integers(256, size=size) for size in ((500, 500), (1, 1), (3, 40000), (900, 9))]
    for picture in (graph_paper, blocks, 0 * x, *noise, *(cases.reference(1, number) for number in range(8))):
        assert find_rulers(picture.astype(np.uint8)) == []


def test_a_ruler_overrules_a_tag_unless_a_sole_or_its_inches_bear_the_tag_out(read):
    assert read(photo(MILLIMETRES), dpi=(300, 300)).ppcm == pytest.approx(PPCM, rel=0.005)
    sheet = photo(MILLIMETRES, ground=255)
    assert "tag of 152 dpi" in read(sheet, dpi=(152, 152)).source
    with pytest.raises(InputError, match=r"tag gives 68\.9 px/cm, but its ruler (60|59\.9)"):
        read(sheet, dpi=(175, 175))
    assert read(sheet, SoleLength(25)).source.startswith("assumed")
    with pytest.raises(InputError, match="unit may not be"):
        read(photo((2.54, {1: 1.3, 2: 1, 10: 0.6}), length_cm=28).crop((0, 0, 1860, 380)), dpi=(152, 152))


def test_a_photograph_is_searched_and_enrolled_with_no_option_and_the_search_replays(index, searcher, tmp_path):
    photo(MILLIMETRES).save(path := tmp_path / "photo.png")
    result = searcher.search(path, top=3)
    assert (result.hits[0].id, result.scale.ppcm) == ("00004", pytest.approx(PPCM, rel=0.005))
    (again,) = json.loads(run(*shlex.split(replay_command(str(index), result))[1:], "--format", "json").stdout)[
        "results"
    ]
    assert [hit["score"] for hit in again["hits"]] == pytest.approx([hit.score for hit in result.hits], abs=0.01)
    assert "read from the picture" in outsole.report(searcher, result, references=[])
    outsole.build_index(path, tmp_path / "index", kind="scene")
    assert outsole.list_references(tmp_path / "index")[0].scale.source == result.scale.source


@pytest.mark.parametrize(("number", "angle"), [(0, 0), (1, 115), (2, 200), (3, 322)])
def test_the_border_of_real_scans_is_read_without_their_tag(read, number, angle):
    scan = Image.open(sorted(shared("scans").glob("*.tiff"))[number]).convert("L").reduce(2)
    assert read(seen(scan, 1, angle)).ppcm == pytest.approx(150 / 2.54, rel=0.005)
