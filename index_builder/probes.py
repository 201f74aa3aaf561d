"""Read a print with what its examiner has marked: the scale, a crop, its outline, and what is not the print."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from outsole.engine.area import pictured
from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Picture, Source, Upload, as_source, opened
from outsole.index_builder.folders import StrPath
from outsole.index_builder.frames import MIN_SIDE_CM, Frame, crop_box
from outsole.index_builder.images import BLANK_LEVELS, working_picture
from outsole.index_builder.scale import AnyScale, GivenScale, Scale
from outsole.index_builder.tags import scale_of
from outsole.index_builder.trimming import is_tight

if TYPE_CHECKING:
    from outsole.engine.masks.locator import Outline

#: A print with no scale is searched as if its longer side had each of these lengths. Its own sizes fill the gaps.
LENGTHS_CM = (7, 9.5, 13, 17.5, 23.5, 32, 43)
#: No mark lies further out than this.
FARTHEST_PX = 1e6
#: A picture that one print's outline fills to this share is taken to be cropped already.
CROPPED_SHARE = 0.7
#: Rulers, card and labels are left out with this margin, if they take this share of the picture.
FOREIGN_MARGIN_PX, FOREIGN_SHARE = 4, 0.05


@dataclass(frozen=True)
class Marks:
    """Places are pixels of the file, as a viewer shows it."""

    mask: Source | None = None  #: a picture of the same size, white where the print is
    crop: tuple[float, ...] | None = None  #: x1, y1, x2, y2
    paint_out: tuple[tuple[float, ...], ...] = ()  #: strokes of a round brush: its width, then x and y of each point
    outline: tuple[tuple[float, ...], ...] | None = None  #: x and y of each corner of a polygon around the print

    @classmethod
    def of(
        cls,
        mask: StrPath | Upload | None,
        crop: Sequence[float] | None,
        paint_out: Iterable[Sequence[float]],
        outline: Iterable[Sequence[float]] | None = None,
    ) -> "Marks":
        box, strokes = None if crop is None else tuple(crop), tuple(map(tuple, paint_out))
        corners = None if outline is None else tuple(map(tuple, outline))
        if corners is not None and (len(corners) < 3 or {*map(len, corners)} != {2}):
            raise InputError("An outline is at least three corners. Give X,Y,X,Y,X,Y and so on.")
        if box is not None and len(box) != 4:
            raise InputError("A crop is two corners. Give X1,Y1,X2,Y2.")
        if any(len(stroke) < 3 or len(stroke) % 2 == 0 or stroke[0] <= 0 for stroke in strokes):
            raise InputError("A stroke is a positive width and at least one point. Give WIDTH,X,Y,X,Y and so on.")
        if not all(
            abs(number) < FARTHEST_PX for numbers in (box or (), *strokes, *(corners or ())) for number in numbers
        ):
            raise InputError("A crop, an outline or a stroke lies far outside the picture. Give its pixels.")
        return cls(None if mask is None else as_source(mask), box, strokes, corners)


class Print(NamedTuple):
    picture: Array  #: (H, W) uint8 at the working resolution
    scale: Scale
    #: The boolean parts of it that are searched, each on its own. None is all of it. The last is the widest.
    areas: tuple[Array | None, ...]
    outlines: tuple["Outline", ...] = ()  #: of the prints that were found, in the file's pixels: the first areas

    @property
    def area(self) -> Array | None:
        """All that is searched."""
        return None if any(own is None for own in self.areas) else np.logical_or.reduce(np.array(self.areas))


def _wide_scales(picture: Picture, crop: Sequence[float] | None) -> list[Scale]:
    left, top, right, bottom = crop_box(picture.size, crop)
    short, long = sorted((right - left, bottom - top))
    lengths = [cm for cm in LENGTHS_CM if cm * short / long > MIN_SIDE_CM] or [LENGTHS_CM[-1]]
    source = f"unknown: the best fit of a search as {lengths[0]:g} to {lengths[-1]:g} cm long"
    return [Scale(long / cm, source) for cm in lengths]


def _canvas(size: tuple[int, int], frame: Frame, grey: int) -> Image.Image:
    return Image.new("L", (math.ceil(size[0] * frame.detail), math.ceil(size[1] * frame.detail)), grey)


def _outlined(size: tuple[int, int], corners: Iterable[Sequence[float]], frame: Frame) -> Array:
    canvas = _canvas(size, frame, 0)
    ImageDraw.Draw(canvas).polygon([(x * frame.detail, y * frame.detail) for x, y in corners], 255)
    return frame.resample(canvas) > 127


def _unpainted(size: tuple[int, int], strokes: Iterable[Sequence[float]], frame: Frame) -> Array:
    canvas = _canvas(size, frame, 255)
    brush = ImageDraw.Draw(canvas)
    for stroke in strokes:
        width, *numbers = (number * frame.detail for number in stroke)
        points = list(zip(numbers[::2], numbers[1::2], strict=True))
        for point in points:
            brush.circle(point, width / 2, 0)
        for line in pairwise(points):
            brush.line(line, 0, round(width))
    return frame.resample(canvas) > 127


def _masked(mask: Picture, size: tuple[int, int], frame: Frame) -> Array:
    """Where the mask is white, or is left clear by black paint."""
    if mask.size != size:
        raise InputError(
            f"the mask has {mask.size[0]} x {mask.size[1]} pixels, but the probe has {size[0]} x {size[1]}. "
            "Paint the mask on a copy of the probe."
        )
    paint = mask.on("black")
    if mask.image.has_transparency_data and not any(paint.histogram()[128:]):
        paint = mask.grey  # A layer with no white on it has had the rest painted out in black.
    return frame.resample(paint) > 127


def _shows_something(grey: Array, area: Array) -> bool:
    return bool(area.any() and np.ptp(grey[area]) > BLANK_LEVELS)


def _located(seen: Print, size: tuple[int, int], frame: Frame) -> Print:
    """An area for each print that is found, and one for all the ground, so that a wrong outline hides nothing."""
    from outsole.index_builder.locator import shipped_locator

    grey, shown = seen.picture, pictured(seen.picture) if seen.area is None else seen.area
    outlines, foreign = shipped_locator().survey(grey)
    found = []
    for own in outlines:
        if not len(corners := frame.to_file(own.polygon).round(1)):
            continue
        area = _outlined(size, corners, frame) & (True if seen.area is None else seen.area)
        if _shows_something(grey, area):
            found.append((own._replace(polygon=corners), area))
    margin = np.ones((2 * FOREIGN_MARGIN_PX + 1,) * 2, np.uint8)
    ground = shown & (cv2.dilate(foreign.astype(np.uint8), margin) == 0)
    helps = foreign[shown].mean() > FOREIGN_SHARE and _shows_something(grey, ground)
    widest = ground if helps else seen.area
    if not found:  # What passed for a label or a ruler may then be the print.
        return seen._replace(areas=(ground, seen.area) if helps else seen.areas)
    if len(found) == 1 and found[0][1][shown].mean() >= CROPPED_SHARE:
        return seen._replace(areas=(widest,))
    return seen._replace(areas=(*(area for _, area in found), widest), outlines=tuple(own for own, _ in found))


def read_prints(
    source: Source, scale: GivenScale | AnyScale, marks: Marks, locate: bool = False, upright: bool = False
) -> list[Print]:
    """One, or with AnyScale one for each scale to try.

    With `locate`, prints are looked for in a picture that has a scale and no marks. One that is `upright` and no
    larger than a sole is taken to be cropped.
    """
    with opened(source) as picture:
        scales = _wide_scales(picture, marks.crop) if isinstance(scale, AnyScale) else [scale_of(picture, scale)]
        frames = [Frame(picture.size, own, marks.crop) for own in scales]
        greys = [working_picture(picture, frame) for frame in frames]
    prints = []
    for frame, grey, own in zip(frames, greys, scales, strict=True):
        areas = [frame.area(), _unpainted(picture.size, marks.paint_out, frame) if marks.paint_out else None]
        if marks.outline:
            areas.append(_outlined(picture.size, marks.outline, frame))
        if marks.mask:
            with opened(marks.mask) as mask:
                areas.append(_masked(mask, picture.size, frame))
        marked = [area for area in areas if area is not None]
        area = np.logical_and.reduce(marked) if marked else None
        if area is not None and not _shows_something(grey, area):
            raise InputError(f"{marks.mask or source}: the mask leaves nothing to search. Leave the print uncovered.")
        prints.append(Print(grey, own, (area,)))
    if locate and marks == Marks() and not isinstance(scale, AnyScale) and not (upright and is_tight(greys[0])):
        return [_located(prints[0], picture.size, frames[0])]
    return prints
