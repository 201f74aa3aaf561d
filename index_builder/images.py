"""Read an image file at a known scale into grey pixels at the working resolution."""

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Picture, Source, opened
from outsole.index_builder.frames import Frame
from outsole.index_builder.kinds import SCENE
from outsole.index_builder.scale import Scale
from outsole.index_builder.trimming import trimmed

#: A picture whose grey levels span no more than this, of 255, is blank.
BLANK_LEVELS = 3


def working_picture(picture: Picture, frame: Frame) -> Array:
    grey = frame.resample(picture.grey)
    if np.ptp(grey) <= BLANK_LEVELS:
        raise InputError("the picture is blank. Use one that shows a print.")
    return grey


def read_image(source: Source, scale: Scale) -> Array:
    """(H, W) uint8 at PX_PER_CM. Raises InputError, before decoding if the size is past a limit."""
    with opened(source) as picture:
        return working_picture(picture, Frame(picture.size, scale))


def read_reference(source: Source, scale: Scale, kind: str) -> Array:
    """The same, with a whole sole cut out of its sheet and set upright."""
    grey = read_image(source, scale)
    return grey if kind == SCENE else trimmed(grey)
