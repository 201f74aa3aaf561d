"""Read an image file into upright grey pixels at the working resolution."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.engine.geometry import PX_PER_CM
from outsole.index_builder.scale import Scale

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
#: Most camera RAW files pass for TIFF, and would be read through their thumbnail.
RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
UNREAD_SUFFIXES = RAW_SUFFIXES | {
    ".avif",
    ".gif",
    ".heic",
    ".heif",
    ".jp2",
    ".jxl",
    ".pdf",
    ".pgm",
    ".ppm",
    ".psd",
}
CONVERT = "Save it as JPEG, PNG, TIFF, BMP or WebP."

MAX_PIXELS = 170_000_000
MAX_FILE_BYTES = 2 << 30
MIN_SIDE_CM, MAX_SIDE_CM = 1.5, 80.0
#: A picture whose grey levels span no more than this, of 255, is blank.
BLANK_LEVELS = 3
#: The same for a picture of more than 8 bits, as a share of its highest value.
DEEP_BLANK_SHARE = 0.002
EXIF_SYMMETRIES: dict[object, int] = {2: 4, 3: 2, 4: 6, 5: 5, 6: 3, 7: 7, 8: 1}

# MAX_PIXELS takes the place of this warning, which starts at half of it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _has_more_pages(image: Image.Image) -> bool:
    """Previews do not count: a camera's further JPEG frames, or a TIFF's reduced copies."""
    if image.format != "TIFF":
        return image.format != "MPO" and getattr(image, "n_frames", 1) > 1
    (width, height), *others = [page.size for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return any(2 * across > width + 1 or 2 * down > height + 1 for across, down in others)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Whatever goes wrong with an image becomes an InputError that names the file."""
    try:
        if path.suffix.lower() in RAW_SUFFIXES:
            raise InputError(f"camera RAW files are not read. {CONVERT}")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Give an image file that you may read.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: it is not an image that outsole reads, or its start is damaged. {CONVERT}") from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: it has more than {MAX_PIXELS // 10**6} megapixels. Crop it or reduce its resolution."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, struct.error) as error:
        raise InputError(
            f"{path}: the file is truncated or damaged ({error}). Copy it again from its source."
        ) from None


def read_file(path: Path) -> bytes:
    with _explained(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than {MAX_FILE_BYTES >> 30} GiB. Crop it or reduce its resolution.")
        if not path.is_file():
            raise InputError("it is not a plain file. Give an image file that you may read.")
        return path.read_bytes()


@contextmanager
def _opened(path: Path, data: bytes | None = None) -> Iterator[Image.Image]:
    """The undecoded image."""
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is tagged as turned.
    with _explained(path), path.open("rb") if data is None else BytesIO(data) as file:
        if file.seekable() and not file.read(1):
            raise InputError("the file is empty. Copy it again from its source.")
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if _has_more_pages(image):
                raise InputError("the file has several pages. Save the print's page as a file of its own.")
            yield image


def _turn(image: Image.Image) -> int:
    """The symmetry that sets the picture upright. Pillow turns a TIFF by itself.

    Pillow's own function for this rewrites all the EXIF data, and fails on any tag that a camera mistyped.
    """
    orientation = None if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation)
    return EXIF_SYMMETRIES.get(orientation, 0)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _turn(image) % 2 else image.size


def _grey(image: Image.Image, size: tuple[int, int], paper: str = "white") -> Array:
    """Upright uint8 of (width, height) `size`, with transparent pixels the colour of the `paper`."""
    turn = _turn(image)
    if image.mode.startswith(("I", "F")):
        # Deep files seldom use their whole range: 12 bits in 16 would otherwise come out nearly black.
        deep = np.asarray(image, np.float32)
        if not np.isfinite(deep).all():
            raise InputError("some of its pixels are not numbers. Save it with 8 or 16 bits.")
        if "transparency" in image.info:
            deep = np.where(deep == image.info["transparency"], np.float32(65535), deep)
        low, high = float(deep.min()), float(deep.max())
        deep = deep - low
        deep *= 255 / (high - low) if high - low > DEEP_BLANK_SHARE * abs(high) else 0
        image = Image.fromarray(np.rint(deep, out=deep).astype(np.uint8))
    elif image.mode == "LAB":
        image = image.getchannel("L")
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, paper), image.convert("RGBA"))
    grey = image.convert("L").resize(size[::-1] if turn % 2 else size, Image.Resampling.LANCZOS, reducing_gap=3)
    return np.ascontiguousarray(symmetry.move(np.asarray(grey), turn))


def read_image(path: Path, scale: Scale, data: bytes | None = None) -> Array:
    """(H, W) uint8 at PX_PER_CM. Raises InputError, before decoding if the size is past a limit.

    Given the file's `data`, `path` only names it.
    """
    with _opened(path, data) as image:
        width_cm, height_cm = (side / scale.ppcm for side in _upright_size(image))
        if min(width_cm, height_cm) < MIN_SIDE_CM or max(width_cm, height_cm) > MAX_SIDE_CM:
            raise InputError(
                f"at {scale} it measures {width_cm:.3g} x {height_cm:.3g} cm, but each side must be "
                f"{MIN_SIDE_CM:g} to {MAX_SIDE_CM:g} cm. Check the scale, or crop the picture to the print."
            )
        grey = _grey(image, (round(width_cm * PX_PER_CM), round(height_cm * PX_PER_CM)))
        if np.ptp(grey) <= BLANK_LEVELS:
            raise InputError("the picture is blank. Use one that shows a print.")
        return grey


def read_mask(path: Path, probe_path: Path, probe: Array) -> Array:
    """The boolean area of `probe` to search: where the mask is white, or is left clear by black paint."""
    with _opened(probe_path) as image:
        wanted = _upright_size(image)
    with _opened(path) as mask:
        if (size := _upright_size(mask)) != wanted:
            raise InputError(
                f"the mask has {size[0]} x {size[1]} pixels, but {probe_path} has {wanted[0]} x {wanted[1]}. "
                "Paint the mask on a copy of the probe."
            )
        area = _grey(mask, probe.shape[::-1], "black") > 127
        if mask.has_transparency_data and not area.any():
            # A layer with no white on it has had the rest painted out in black.
            area = _grey(mask, probe.shape[::-1], "white") > 127
        if not area.any() or np.ptp(probe[area]) <= BLANK_LEVELS:
            raise InputError("the mask leaves nothing to search. Paint the print white and the rest black.")
        return area
