"""Cut a reference's sole out of its sheet, and set it toe up."""

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.geometry import PX_PER_CM
from outsole.index_builder.soles import find_sole

#: A picture within this height and width has no room for much besides a sole, and stays as it is.
TIGHT_CM = (30.5, 14.5)
#: Anything shorter or longer is no sole.
LENGTHS_CM = (10, 42)
MARGIN_PX = 10
#: A smaller tilt is not worth the blur of turning.
LEAST_TILT_DEG = 2.5
#: A sole that stands is turned over only if its lower end is this much wider than its upper.
SURELY_WIDER = 1.12


def is_tight(grey: Array) -> bool:
    return bool((np.array(grey.shape) <= PX_PER_CM * np.array(TIGHT_CM)).all())


def _on_its_toe(outline: Array) -> float:
    """The width of the lower third over that of the upper: a forefoot is wider than a heel."""
    widths = outline.sum(1)
    third = len(widths) // 3
    return widths[-third:].max() / max(widths[:third].max(), 1)


def trimmed(grey: Array) -> Array:
    """(H, W) uint8 at the working resolution. A picture in which no whole sole is found stays as it is."""
    if is_tight(grey):
        return grey
    sole = find_sole(grey)
    if not sole or not LENGTHS_CM[0] < sole.length_px / PX_PER_CM < LENGTHS_CM[1]:
        return grey
    down = sole.axis if sole.axis[1] > 0 else -sole.axis
    if np.abs(down).min() < np.sin(np.radians(LEAST_TILT_DEG)):
        down = np.rint(down)
    turn = np.array([[down[1], -down[0]], down])
    hull = sole.hull @ turn.T
    origin = np.floor(hull.min(0)) - MARGIN_PX
    size = (np.ceil(hull.max(0) - origin).astype(int) + MARGIN_PX).tolist()
    paper = float(np.median(sole.paper))
    cut = cv2.warpAffine(grey, np.c_[turn, -origin], size, flags=cv2.INTER_LANCZOS4, borderValue=(paper,))
    outline = cv2.fillConvexPoly(np.zeros_like(cut), np.rint(hull - origin).astype(np.int32), (1,))
    # Whatever else reaches into the box fades to paper, a little way outside the sole.
    kept = (2 - cv2.distanceTransform(1 - outline, cv2.DIST_L2, 3) / MARGIN_PX).clip(0, 1)
    cut = np.rint(paper + (cut - paper) * kept).astype(np.uint8)
    stood = down[1] > abs(down[0])
    return cut[::-1, ::-1].copy() if _on_its_toe(outline) > (SURELY_WIDER if stood else 1) else cut
