import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from conftest import SCALE, shared
from PIL import ExifTags, Image, ImageOps

from outsole import InputError, Scale
from outsole.engine.synth import cases
from outsole.index_builder import decoding
from outsole.index_builder.images import read_image
from outsole.index_builder.probes import Marks, read_prints

CLEAN = np.asarray(ImageOps.autocontrast(Image.fromarray(cases.reference(0, 1)[80:240, 50:170])))


def saved(path, image=None, **options):
    (image or Image.fromarray(CLEAN)).save(path, **options)
    return path


def read_mask(mask, probe):
    return read_prints(probe, SCALE, Marks(mask))[0].area


def ink_on_glass():
    return Image.fromarray(np.dstack([np.zeros_like(CLEAN)] * 3 + [255 - CLEAN]))


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("plain.bmp", Image.fromarray(CLEAN)),
        ("colour.png", Image.fromarray(CLEAN).convert("RGB")),
        ("palette.png", Image.fromarray(CLEAN).convert("P")),
        ("print.tif", Image.fromarray(CLEAN).convert("CMYK")),
        ("sixteen.png", Image.fromarray(CLEAN.astype(np.uint16) * 257)),
        ("twelve.tif", Image.fromarray(CLEAN.astype(np.uint16) * 16)),
        ("float.tif", Image.fromarray(CLEAN / np.float32(255))),
        ("alpha.png", ink_on_glass()),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, name, image):
    np.testing.assert_allclose(read_image(saved(tmp_path / name, image), SCALE), CLEAN, atol=1)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_orientation_tags_are_applied_to_probe_and_mask(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = {"exif": exif} | ({"quality": 100} if suffix in ("jpg", "webp") else {})
    probe = saved(tmp_path / f"probe.{suffix}", Image.fromarray(np.rot90(CLEAN)), **options)
    assert np.abs(read_image(probe, SCALE).astype(int) - CLEAN).mean() < 1
    area = np.indices(CLEAN.shape)[0] < 64
    mask = saved(tmp_path / f"mask.{suffix}", Image.fromarray(np.rot90(area)).convert("L"), **options)
    np.testing.assert_array_equal(read_mask(mask, probe), area)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_beside_a_mistyped_tag(tmp_path, orientation):
    entries = struct.pack("<HHII", 0x112, 3, 1, orientation) + struct.pack("<HHI4s", 0x128, 2, 2, b"2")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    expected = ImageOps.exif_transpose(Image.open(saved(tmp_path / "clean.jpg", exif=exif)))
    mistyped = saved(tmp_path / "odd.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4))
    np.testing.assert_array_equal(read_image(mistyped, SCALE), expected)


@pytest.mark.parametrize("paint", [0, 255])
def test_a_mask_may_be_a_layer_painted_in_either_colour(tmp_path, paint):
    area = np.indices(CLEAN.shape)[0] < 64
    layer = np.dstack([np.full_like(CLEAN, paint), np.uint8(255 * (area == bool(paint)))])
    mask = saved(tmp_path / "mask.png", Image.fromarray(layer))
    np.testing.assert_array_equal(read_mask(mask, saved(tmp_path / "probe.png")), area)


def test_a_tiff_with_a_preview_is_read_at_full_size(tmp_path):
    pyramid = saved(tmp_path / "p.tif", save_all=True, append_images=[Image.fromarray(CLEAN[::2, ::2])])
    np.testing.assert_array_equal(read_image(pyramid, SCALE), CLEAN)


def test_the_eight_public_orientations_agree():
    first, *others = (read_image(path, Scale(100)) for path in sorted(shared("formats/exif").glob("*.jpg")))
    assert [np.abs(other.astype(int) - first).mean() < 3 for other in others] == [True] * 7


@pytest.mark.parametrize("scale", [Scale(60), Scale.from_dpi(152.4), Scale.from_ruler(10, 20, 190, 260, 5)])
def test_every_way_to_give_the_scale_leads_to_the_working_resolution(tmp_path, scale):
    large = Image.fromarray(CLEAN).resize((360, 480), Image.Resampling.LANCZOS)
    assert np.abs(read_image(saved(tmp_path / "large.png", large), scale).astype(int) - CLEAN).mean() < 5


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_scale_must_be_a_positive_number(value):
    with pytest.raises(InputError, match="positive"):
        Scale(value)


def truncated(path):
    path.write_bytes(saved(path).read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "make", "cause", "remedy"),
    [
        ("absent.png", lambda path: None, "no such file", "Check the path"),
        ("empty.png", lambda path: path.touch(), "empty", "Copy it again"),
        ("folder.png", lambda path: path.mkdir(), "directory|denied", "Give an image file"),
        ("text.jpg", lambda path: path.write_text("notes"), "not an image", "Save it as"),
        ("cut.png", truncated, "truncated", "Copy it again"),
        ("cut.jpg", truncated, "truncated", "Copy it again"),
        ("cut.bmp", truncated, "truncated", "Copy it again"),
        ("cut.tif", truncated, "truncated", "Copy it again"),
        ("cut.webp", truncated, "truncated", "Copy it again"),
        ("white.png", lambda path: saved(path, Image.new("L", (99, 99), 255)), "blank", "shows a print"),
        (
            "deep.png",
            lambda path: saved(path, Image.fromarray(CLEAN // np.uint16(99) + 9000)),
            "blank",
            "shows a print",
        ),
        ("clear.png", lambda path: saved(path, Image.new("RGBA", (99, 99))), "blank", "shows a print"),
        ("tiny.png", lambda path: saved(path, Image.new("L", (9, 99))), r"0\.45 x 4\.95 cm", "Check the scale"),
        ("huge.png", lambda path: saved(path, Image.new("L", (99, 4000))), "200 cm", "Check the scale"),
        ("camera.nef", lambda path: saved(path, format="TIFF"), "RAW", "Save it as"),
        ("dng.tif", lambda path: saved(path, tiffinfo={50706: b"\1\4\0\0"}), "RAW", "Save it as"),
        ("thumbnail.tif", lambda path: saved(path, tiffinfo={254: 1}), "RAW", "Save it as"),
        ("canon.heic", lambda path: path.write_bytes(b"\0\0\0\x18ftypcrx " + bytes(99)), "RAW", "Save it as"),
        (
            "pages.tif",
            lambda path: saved(path, save_all=True, append_images=[Image.fromarray(CLEAN)]),
            "several pages",
            "of its own",
        ),
    ],
)
def test_a_bad_file_gets_its_name_cause_and_remedy(tmp_path, name, make, cause, remedy):
    make(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*({cause}).*{remedy}"):
        read_image(tmp_path / name, SCALE)


def test_too_many_pixels_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", CLEAN.size - 1)
    truncated(tmp_path / "large.png")
    with pytest.raises(InputError, match="megapixels"):
        read_image(tmp_path / "large.png", SCALE)


@pytest.mark.parametrize(
    ("mask", "cause"), [(Image.new("L", (50, 50), 255), "50 x 50"), (Image.new("L", (120, 160)), "nothing")]
)
def test_a_mask_must_fit_and_leave_something(tmp_path, mask, cause):
    with pytest.raises(InputError, match=f"mask.png: .*{cause}"):
        read_mask(saved(tmp_path / "mask.png", mask), saved(tmp_path / "probe.png"))


def test_heic_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    lying = pillow_heif.from_bytes("RGB", CLEAN.shape, np.rot90(CLEAN).repeat(3).tobytes())
    lying.save(tmp_path / "phone.heic", quality=95, exif=exif.tobytes())
    assert np.abs(read_image(tmp_path / "phone.heic", SCALE).astype(int) - CLEAN).mean() < 3
    (tmp_path / "cut.heic").write_bytes((tmp_path / "phone.heic").read_bytes()[:2000])
    with pytest.raises(InputError, match=r"cut\.heic: .*damaged"):
        read_image(tmp_path / "cut.heic", SCALE)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_ten_bits_of_colour_in_sixteen_are_all_used(tmp_path, suffix):
    cv2.imwrite(str(path := tmp_path / f"deep.{suffix}"), np.dstack([CLEAN.astype(np.uint16) * 4] * 3))
    np.testing.assert_allclose(read_image(path, SCALE), CLEAN, atol=1)


def test_the_public_pngs_agree_whatever_their_depth_interlacing_and_background():
    pictures = {path.stem: read_image(path, SCALE).astype(int) for path in shared("formats/png").glob("*.png")}
    pairs = [(name, name.replace("basi", "basn")) for name in pictures if name.startswith("basi")]
    pairs += [(name, "tp1n3p08") for name in pictures if name.startswith("tb")]
    assert len(pairs) > 20
    assert [pair for pair in pairs if np.abs(pictures[pair[0]] - pictures[pair[1]]).mean() > 10] == []


def test_an_a3_scan_at_1000_dpi_is_read_and_a_larger_file_is_refused_by_its_header(tmp_path):
    Image.fromarray(CLEAN).convert("1").resize((11693, 16535)).save(path := tmp_path / "a3.png", compress_level=1)
    assert read_image(path, Scale.from_dpi(1000)).shape == (840, 594)
    header = b"IHDR" + struct.pack(">IIBBBBB", 15000, 15000, 1, 0, 0, 0, 0)
    path.write_bytes(
        path.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + path.read_bytes()[33:999]
    )
    with pytest.raises(InputError, match="more than 220 megapixels"):
        read_image(path, Scale.from_dpi(1000))
