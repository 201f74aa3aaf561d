"""Open an image file, as cameras and scanners save it, and decode it into upright grey pixels."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.index_builder.folders import StrPath

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, WebP or HEIC"
HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"} | HEIC_SUFFIXES
#: Most camera RAW files pass for TIFF, and would be read through their thumbnail.
RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
RAW_START = re.compile(rb"II\*\0....CR|....ftypcrx|FUJIFILM|IIR[OS]|MMOR|IIU\0", re.DOTALL)
RAW = "camera RAW files are not read. Save it as TIFF or JPEG, at full size, from a RAW converter."
UNREAD_SUFFIXES = RAW_SUFFIXES | {".avif", ".gif", ".jp2", ".jxl", ".pdf", ".pgm", ".ppm", ".psd"}

#: An A3 scan at 1,000 dpi has 193 million, and a scanner's bed is a little larger.
MAX_PIXELS = 220_000_000
MAX_FILE_BYTES = 2 << 30
#: A picture of more than 8 bits is blank if its values span no more than this share of the highest.
DEEP_BLANK_SHARE = 0.002
#: Pillow keeps the high byte of 16-bit colour. Below this level, that is too little of the picture.
DIM_LEVEL = 128
TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MAX_PIXELS takes the place of Pillow's limit. That raises at twice this value, and warns from it on.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF data", module="PIL")


@dataclass(frozen=True)
class Upload:
    """An image file that is held in memory."""

    name: str
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, name: str, pixels: Array) -> "Upload":
        """As a PNG file."""
        Image.fromarray(pixels).save(file := BytesIO(), "PNG", compress_level=1)
        return cls(name, file.getvalue())

    def __str__(self) -> str:
        return self.name


Source = Path | Upload


def as_source(file: StrPath | Upload) -> Source:
    return file if isinstance(file, Upload) else Path(file)


def _is_raw(image: Image.Image) -> bool:
    """Whatever its name: a DNG, or a TIFF whose first picture is only a preview."""
    tags = getattr(image, "tag_v2", {})
    return ExifTags.Base.DNGVersion in tags or bool(tags.get(ExifTags.Base.NewSubfileType, 0) & 1)


def _has_more_pages(image: Image.Image) -> bool:
    """Previews do not count: a camera's further JPEG frames, or a TIFF's reduced copies."""
    if image.format != "TIFF":
        return image.format != "MPO" and getattr(image, "n_frames", 1) > 1
    (width, height), others = image.size, []
    with suppress(TypeError):  # Some scanners end a file with a link to a page that is not there.
        for page in ImageSequence.Iterator(image):
            others += [page.size] * bool(page.tell())
    image.seek(0)
    return any(2 * across > width + 1 or 2 * down > height + 1 for across, down in others)


@contextmanager
def _explained(path: Source) -> Iterator[None]:
    """Whatever goes wrong with an image becomes an InputError that names the file."""
    try:
        if Path(path.name).suffix.lower() in RAW_SUFFIXES:
            raise InputError(RAW)
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Give an image file that you may read.") from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path}: it is not an image that outsole reads, or its start is damaged. Save it as {FORMAT_NAMES}."
        ) from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: it has more than {MAX_PIXELS // 10**6} megapixels. Crop it or reduce its resolution."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError, struct.error) as error:
        raise InputError(
            f"{path}: the file is truncated or damaged ({error}). Copy it again from its source."
        ) from None


def read_file(path: Source) -> bytes:
    if isinstance(path, Upload):
        return path.data
    with _explained(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than {MAX_FILE_BYTES >> 30} GiB. Crop it or reduce its resolution.")
        if not path.is_file():
            raise InputError("it is not a plain file. Give an image file that you may read.")
        return path.read_bytes()


def _stretched(deep: Array) -> Image.Image:
    """Deep files seldom use their whole range: 12 bits in 16 would otherwise come out nearly black."""
    low, high = float(deep.min()), float(deep.max())
    if not np.isfinite(high - low):
        raise InputError("some of its pixels are not numbers. Save it with 8 or 16 bits.")
    deep = np.subtract(deep, low, dtype=np.float32)
    deep *= 255 / (high - low) if high - low > DEEP_BLANK_SHARE * abs(high) else 0
    return Image.fromarray(np.rint(deep, out=deep).astype(np.uint8))


class Picture:
    """An open file, which is decoded only when its pixels are asked for."""

    def __init__(self, image: Image.Image, file: BinaryIO) -> None:
        self.image, self._file = image, file
        self._deep_colour = image.mode == "RGB" and ";16" in str(getattr(image, "tile", "")) and image.format != "BMP"
        # Pillow turns a TIFF by itself. Its function for the others fails on any tag that a camera mistyped.
        self._turn = TURNS.get(None if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation))
        sideways = self._turn in (TURNS[5], TURNS[6], TURNS[7], TURNS[8])
        #: Width and height, as a viewer shows it.
        self.size = (image.height, image.width) if sideways else image.size

    @cached_property
    def grey(self) -> Image.Image:
        return self.on("white")

    def on(self, paper: str) -> Image.Image:
        """Upright and 8-bit grey, with transparent pixels the colour of the `paper`."""
        image = self.image
        if image.mode.startswith(("I", "F")):
            deep = np.asarray(image)
            if "transparency" in image.info:
                deep = np.where(deep == image.info["transparency"], np.float32(65535), deep)
            grey = _stretched(deep)
        elif image.mode == "LAB":
            grey = image.getchannel("L")
        elif image.has_transparency_data:
            image, grey = image.convert("RGBA"), Image.new("L", image.size, paper)
            grey.paste(image.convert("L"), mask=image.getchannel("A"))
        else:
            grey = image.convert("L")
            if self._deep_colour and not any(grey.histogram()[DIM_LEVEL:]):
                self._file.seek(0)
                flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
                whole = cv2.imdecode(np.frombuffer(self._file.read(), np.uint8), flags)
                grey = grey if whole is None else _stretched(whole)
        return grey if self._turn is None else grey.transpose(self._turn)

    def reduced(self, longest_px: float) -> Image.Image:
        """With no side longer than that."""
        shrink = min(1.0, longest_px / max(self.size))
        width, height = (max(1, round(side * shrink)) for side in self.size)
        return self.grey.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


@contextmanager
def opened(source: Source) -> Iterator[Picture]:
    """An InputError that is raised meanwhile gets the file's name."""
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is tagged as turned.
    with _explained(source), BytesIO(source.data) if isinstance(source, Upload) else source.open("rb") as stream:
        file: BinaryIO = stream if stream.seekable() else BytesIO(stream.read())
        if not (start := file.read(16)):
            raise InputError("the file is empty. Copy it again from its source.")
        if RAW_START.match(start):
            raise InputError(RAW)
        if heif := start[4:8] == b"ftyp":
            import pi_heif

            pi_heif.register_heif_opener()
        with Image.open(file, formats=("HEIF",) if heif else FORMATS) as image:
            if _is_raw(image):
                raise InputError(RAW)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if _has_more_pages(image):
                raise InputError("the file has several pages. Save the print's page as a file of its own.")
            yield Picture(image, file)
