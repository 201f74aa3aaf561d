"""The scale of a picture that was given none: from a resolution tag that the picture bears out, or from a ruler."""

import math
import re

import numpy as np
from PIL import ExifTags, Image

from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Picture
from outsole.index_builder.frames import MAX_SIDE_CM
from outsole.index_builder.rulers import Ruler, find_rulers
from outsole.index_builder.scale import CM_PER_INCH, GivenScale, RulerScale, Scale, SoleLength
from outsole.index_builder.soles import SIDE_PX, Sole, find_sole

#: Lower tags, such as 72 and 96, are defaults and no measurement.
LEAST_DPI = 100
#: A ruler confirms a tag within the first share. Scales that are further apart than the second disagree.
CONFIRMS, AGREE = 0.015, 0.06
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


def _dpi(picture: Picture) -> float | str:
    """The resolution tag, or why it is no measurement."""
    dpi, other = (round(float(value), 1) for value in picture.image.info.get("dpi", (0, 0)))
    if not dpi >= LEAST_DPI or dpi != other:
        return "The file has no usable resolution tag."
    if _from_camera(picture.image):
        return f"Its tag of {dpi:g} dpi is a camera's, and says nothing of the scene."
    return dpi


def _tagged(picture: Picture, dpi: float, rulers: list[Ruler], scan: bool) -> Scale | str:
    """The tag's scale, or why it does not count."""
    ppcm, source = dpi / CM_PER_INCH, f"the file's tag of {dpi:g} dpi, confirmed by"
    if max(picture.size) / ppcm <= MAX_SIDE_CM:
        if any(math.isclose(ruler.unit_px, ppcm, rel_tol=CONFIRMS) for ruler in rulers):
            return Scale(ppcm, f"{source} a ruler")
        if scan and (sole := _sole(picture)):
            dark, light = np.percentile(sole.paper, (10, 90))
            on_paper = dark >= PAPER_LEVEL and light - dark <= PAPER_SPREAD
            if on_paper and PLAUSIBLE_LENGTHS_CM[0] <= sole.length_px / ppcm <= PLAUSIBLE_LENGTHS_CM[1]:
                return Scale(ppcm, f"{source} a whole sole of plausible length")
    return f"Neither a ruler nor a whole sole on plain paper confirms its tag of {dpi:g} dpi."


def _read(rulers: list[Ruler], dpi: float | str) -> RulerScale | str:
    """The longest ruler's scale, or why none is taken."""
    if not rulers:
        return "No ruler with millimetres was found."
    metric = [ruler for ruler in rulers if ruler.metric]
    if not metric or (not isinstance(dpi, str) and math.isclose(metric[0].unit_px, dpi, rel_tol=CONFIRMS)):
        return "A ruler was found, but its unit may not be centimetres."
    steps = [step for ruler in metric for step in ruler.halves_px]
    if max(steps) > (1 + AGREE) * min(steps):
        return (
            f"Its rulers give {min(steps):.4g} to {max(steps):.4g} px/cm. "
            "If it was taken at a slant, --scale-point corrects that."
        )
    return RulerScale.between(metric[0].start, metric[0].end, metric[0].units)


def scale_of(picture: Picture, given: GivenScale, scan: bool = True) -> Scale:
    """A sole's length confirms a tag only in what may be a `scan`. Raises InputError where the user must say."""
    if isinstance(given, Scale):
        return given
    dpi = _dpi(picture)
    rulers = [] if given and isinstance(dpi, str) else find_rulers(np.asarray(picture.grey))
    tagged, read = dpi if isinstance(dpi, str) else _tagged(picture, dpi, rulers, scan), _read(rulers, dpi)
    if isinstance(tagged, Scale):
        if isinstance(read, str) or math.isclose(read.ppcm, tagged.ppcm, rel_tol=AGREE):
            return tagged
        tagged, read = f"Its tag gives {tagged.ppcm:.4g} px/cm,", f"but its ruler {read.ppcm:.4g}."
    if isinstance(given, SoleLength):
        if sole := _sole(picture):
            return Scale(sole.length_px / given.cm, f"assumed from a sole length of {given.cm:g} cm")
        raise InputError("no whole sole on a plain ground was found, so its length cannot be assumed. Give its scale.")
    if isinstance(read, Scale):
        return read
    raise InputError(
        f"the scale is unknown, and a wrong one would hide the right sole. {tagged} {read} "
        "Give its scale: --ppcm, --dpi or --ruler (in Python, a Scale)."
    )
