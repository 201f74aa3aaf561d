"""The scale of a picture that was given none. A resolution tag counts only if the picture bears it out."""

import re

import numpy as np
from PIL import ExifTags, Image

from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Picture
from outsole.index_builder.frames import MAX_SIDE_CM
from outsole.index_builder.rulers import PX_PER_MM, shows_ruler
from outsole.index_builder.scale import CM_PER_INCH, GivenScale, Scale, SoleLength
from outsole.index_builder.soles import SIDE_PX, Sole, find_sole

#: Lower tags, such as 72 and 96, are defaults and no measurement.
LEAST_DPI = 100
PLAUSIBLE_LENGTHS_CM = (20, 36)
#: Around a scanned impression, the darkest tenth of the paper has at least this level, and the rest is within this.
PAPER_LEVEL, PAPER_SPREAD = 200, 30
SCANNERS = re.compile(r"scan|epson|perfection|plustek|mustek|microtek|xerox|brother|kyocera|avision", re.IGNORECASE)
EXPOSURE = {ExifTags.Base.ExposureTime, ExifTags.Base.FNumber, ExifTags.Base.FocalLength, ExifTags.Base.ISOSpeedRatings}


def _from_camera(image: Image.Image) -> bool:
    exif = image.getexif()
    maker = f"{exif.get(ExifTags.Base.Make, '')} {exif.get(ExifTags.Base.Model, '')}".strip("\0 ")
    exposed = EXPOSURE & {*exif, *exif.get_ifd(ExifTags.IFD.Exif)}
    return bool(image.format in ("MPO", "HEIF") or exposed or (maker and not SCANNERS.search(maker)))


def _sole(picture: Picture) -> Sole | None:
    """In the file's pixels."""
    small = picture.reduced(SIDE_PX)
    sole = find_sole(np.asarray(small))
    return sole._replace(hull=sole.hull * max(picture.size) / max(small.size)) if sole else None


def _tagged(picture: Picture, scan: bool) -> Scale | str:
    """The tag's scale, or why it does not count."""
    dpi, other = (round(float(value), 1) for value in picture.image.info.get("dpi", (0, 0)))
    if not dpi >= LEAST_DPI or dpi != other:
        return "The file has no usable resolution tag."
    if _from_camera(picture.image):
        return f"Its tag of {dpi:g} dpi is a camera's, and says nothing of the scene."
    ppcm, source = dpi / CM_PER_INCH, f"the file's tag of {dpi:g} dpi, confirmed by"
    if max(picture.size) / ppcm <= MAX_SIDE_CM:
        width, height = (max(1, round(side / ppcm * 10 * PX_PER_MM)) for side in picture.size)
        if shows_ruler(np.asarray(picture.grey.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3))):
            return Scale(ppcm, f"{source} a ruler")
        if scan and (sole := _sole(picture)):
            dark, light = np.percentile(sole.paper, (10, 90))
            on_paper = dark >= PAPER_LEVEL and light - dark <= PAPER_SPREAD
            if on_paper and PLAUSIBLE_LENGTHS_CM[0] <= sole.length_px / ppcm <= PLAUSIBLE_LENGTHS_CM[1]:
                return Scale(ppcm, f"{source} a whole sole of plausible length")
    return f"Neither a ruler nor a whole sole on plain paper confirms its tag of {dpi:g} dpi."


def scale_of(picture: Picture, given: GivenScale, scan: bool = True) -> Scale:
    """A sole's length confirms a tag only in what may be a `scan`. Raises InputError where the user must say."""
    if isinstance(given, Scale):
        return given
    if isinstance(tagged := _tagged(picture, scan), Scale):
        return tagged
    if isinstance(given, SoleLength):
        if sole := _sole(picture):
            return Scale(sole.length_px / given.cm, f"assumed from a sole length of {given.cm:g} cm")
        raise InputError("no whole sole on a plain ground was found, so its length cannot be assumed. Give its scale.")
    raise InputError(
        f"the scale is unknown, and a wrong one would hide the right sole. {tagged} "
        "Give its scale: --ppcm, --dpi or --ruler (in Python, a Scale)."
    )
