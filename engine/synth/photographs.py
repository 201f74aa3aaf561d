"""Whole photographs: prints on a floor, or on a lifter that lies on card, among rulers, labels and tape."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from outsole.engine.arrays import Array
from outsole.engine.synth.fields import Shape, blur, cover, log_uniform, noise, rough_noise, streaks
from outsole.engine.synth.prints import floor, impression, left_by, scratches
from outsole.engine.synth.tread import SOLE_SHAPE

#: Points here are complex, x + iy in pixels, and a direction is one of length 1.
SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
LETTERS = list("ABCDEFGHKLMNOPRSTUWabcdeghimnorstu0123456789/-.      ")


class Step(NamedTuple):
    outline: Array  #: (n, 2) float32 x and y: the convex hull of what shows of it
    toe: complex  #: the direction from heel to toe
    aspect: str


class Photograph(NamedTuple):
    image: Array  #: (H, W) uint8 at 20 px/cm
    steps: list[Step]
    ground: Array  #: (H, W) boolean: the floor or the lifter, where nothing lies on it


class _Box(NamedTuple):
    centre: complex
    along: complex
    length: float
    width: float

    def at(self, along: float, across: float) -> complex:
        """A point, by shares of the length and the width from the centre."""
        return self.centre + self.along * complex(along * self.length, across * self.width)

    def shape(self) -> tuple[int, int]:
        return max(round(self.width), 8), max(round(self.length), 8)

    def quarter_turned(self) -> "_Box":
        return _Box(self.centre, self.along * 1j, self.width, self.length)

    def laid(self, sheet: Array, shape: Shape) -> Array:
        """`sheet` where the box lies in a picture of `shape`, and 0 around it."""
        u, corner = self.along, self.centre - self.along * complex(sheet.shape[1] - 1, len(sheet) - 1) / 2
        affine = np.array([[u.real, -u.imag, corner.real], [u.imag, u.real, corner.imag]])
        return cv2.warpAffine(sheet.astype(np.float32), affine, shape[::-1])


def _direction(degrees: float) -> complex:
    return complex(np.exp(1j * np.radians(degrees)))


def _tone(rng: Generator) -> float:
    """Card and rulers are mostly white or black."""
    return float(rng.choice([rng.uniform(0.8, 1.02), rng.uniform(0, 0.12), rng.uniform(0.2, 0.8)], p=[0.5, 0.35, 0.15]))


def _paper(rng: Generator, shape: Shape, tone: float) -> Array:
    grain = log_uniform(rng, 0.001, 0.035) * noise(rng, shape, rng.uniform(1, 2.5))
    return tone + grain + log_uniform(rng, 0.003, 0.06) * noise(rng, shape, 200)


def _printed(rng: Generator, marks: Array) -> Array:
    """A sheet with uint8 `marks` on it."""
    tone = _tone(rng)
    paper = _paper(rng, marks.shape, tone)
    return paper + (float(tone < 0.45) - paper) * marks * np.float32(rng.uniform(0.45, 1) / 255)


def _write(rng: Generator, marks: Array, text: str, x: float, y: float, height: float, font: int = 0) -> None:
    weight = max(1, round(height / rng.uniform(6, 12)))
    cv2.putText(marks, text, (round(x), round(y)), font, height / 22, (255,), weight, cv2.LINE_AA)


def _ruler(rng: Generator, shape: Shape) -> Array:
    """Drawn at twice the size: ticks and numbers, or a chequered bar, along one edge or both."""
    height, length = 2 * shape[0], 2 * shape[1]
    marks, unit = np.zeros((height, length), np.uint8), rng.choice([40, 40, 40, 40, 101.6]) * rng.uniform(0.9, 1.1)
    tick, weight, x = rng.uniform(6, 16), rng.uniform(0.8, 2.2), np.arange(length) + rng.uniform(0, 400)
    for parts, reach in ((10, 1), (2, 1.4), (1, rng.uniform(1.5, 2.6))):
        marks[: round(tick * reach), x % (unit / parts) < weight * reach] = 255
    if chequered := rng.random() < 0.25:
        top = rng.choice([0, round(2 * tick)])
        marks[top : top + rng.integers(10, 30)] = 255 * (x // (unit * rng.choice([1, 1, 2, 5])) % 2)
    if rng.random() < 0.35:
        marks = np.maximum(marks, marks[::-1])
    if not chequered or rng.random() < 0.3:
        size, first = rng.uniform(10, 25), rng.integers(0, 50)
        row = min(2.4 * tick + size + rng.uniform(0, 12), height - 2)
        for number in range(round(length / unit) + 12):
            _write(rng, marks, str(first + number), number * unit - x[0] - 0.7 * size, row, size)
        if rng.random() < 0.4:
            _write(rng, marks, "".join(rng.choice(LETTERS, 20)), rng.uniform(0, length), row + 1.6 * size, size * 0.8)
    small = cv2.resize(marks, shape[::-1], interpolation=cv2.INTER_AREA)
    return _printed(rng, small[:: rng.choice([1, 1, -1]), :: rng.choice([1, -1])])


def _label(rng: Generator, shape: Shape) -> Array:
    """Lines of writing, a form, a bar code or one large number."""
    marks, size = np.zeros(shape, np.uint8), log_uniform(rng, 5, 0.7 * min(shape[0], 70) + 5)
    font, ruled = int(rng.choice([0, 2, 3, 6])), rng.random() < 0.3
    for row in np.arange(1.3 * size, shape[0], size * rng.uniform(1.4, 3)):
        text = "".join(rng.choice(LETTERS, rng.integers(2, 4 + int(1.6 * shape[1] / size))))
        _write(rng, marks, text, rng.uniform(2, 15), row, size, font)
        marks[min(round(row) + 3, shape[0] - 1)] |= np.uint8(255 * ruled)
    if rng.random() < 0.15:
        marks[4 : shape[0] // 2, 6:-6] = 255 * rng.integers(0, 2, shape[1]).repeat(2)[: max(shape[1] - 12, 0)]
    if rng.random() < 0.3:
        cv2.rectangle(marks, (3, 3), (shape[1] - 4, shape[0] - 4), (255,), int(rng.integers(1, 3)))
    return _printed(rng, marks)


def _stand(rng: Generator, shape: Shape) -> Array:
    """A copy stand's board, mostly with a grid."""
    pitch, (y, x) = log_uniform(rng, 18, 110), np.indices(shape, np.float32)
    skew = rng.normal(0, 0.015)
    lines = [cover(rng.uniform(0.2, 0.8) - abs(at % pitch - pitch / 2)) for at in (x + skew * y + 7, y - skew * x + 23)]
    return _printed(rng, np.maximum(*lines) * 255 * rng.uniform(0.2, 1) * (rng.random() < 0.75))


def _trodden(rng: Generator, treads: Sequence[Array], whole: bool) -> tuple[Array, float]:
    """What touched the ground, with the toe to the right, and its middle, as a share of the way from heel to toe."""
    tread, size = treads[int(rng.integers(len(treads)))], float(np.exp(rng.normal(-0.07, 0.07)))
    ink = cv2.resize(np.rot90(tread[:, :: rng.choice([1, -1])], -1), None, fx=size, fy=size * rng.uniform(0.92, 1.08))
    height, length = ink.shape
    if whole:
        return ink, 0.5
    share, (y, x) = rng.uniform(0.22, 0.62), np.indices(ink.shape, np.float32)
    start = rng.choice([0, 1 - share, rng.uniform(0.6, 1) * (1 - share)], p=[0.3, 0.4, 0.3])
    inside = share * length / 2 - abs(x - (start + share / 2) * length + rng.normal(0, 0.15) * (y - height / 2))
    if rng.random() < 0.3:
        inside = np.minimum(inside, y - rng.uniform(0.15, 0.5) * height)
    ink = ink * cover((inside + 8 * noise(rng, ink.shape, 30)) / rng.uniform(2, 25))
    return ink[:, max(0, round(start * length) - 15) : round((start + share) * length) + 15], start + share / 2


def _surface(rng: Generator, deposit: Array) -> Array:
    """A floor or a lifter with `deposit` on it."""
    shape = deposit.shape
    image = deposit + log_uniform(rng, 0.13, 1.6) * floor(rng, shape) + scratches(rng, shape)
    if rng.random() < 0.15:
        image += log_uniform(rng, 0.5, 2) * streaks(rng, shape)
    if rng.random() < 0.35:
        stain = cover((rough_noise(rng, shape, rng.uniform(15, 90)) - rng.uniform(0.7, 1.8)) * log_uniform(rng, 1, 10))
        image += stain * (rng.normal(1, 2.5) - rng.uniform(0.5, 1) * image)
    if rng.random() < 0.2:  # the joints of tiles or planks
        joints, along = np.zeros(shape, np.float32), _direction(rng.uniform(0, 180))
        pitch, width = rng.uniform(90, 420), int(rng.integers(2, 16))
        for turn in (1, 1j)[: rng.integers(1, 3)]:
            for across in np.arange(rng.uniform(-pitch, 0) - 1000, 1000, pitch):
                ends = (along * turn * (np.array([-1500, 1500]) + 1j * across)).view(float).reshape(2, 2)
                cv2.polylines(joints, [ends.astype(np.int32)], False, (1,), width)
        image += joints * (rng.normal(0, 2.5) - rng.uniform(0.5, 1) * image)
    image = blur(image, log_uniform(rng, 0.25, 1.1)) + log_uniform(rng, 0.1, 1.5) * noise(rng, shape, 130)
    image += log_uniform(rng, 0.03, 0.6) * noise(rng, shape, rng.uniform(0.7, 1.6))
    image = (image - image.mean()) / (image.std() + 1e-3)
    contrast = rng.uniform(0.14, 0.42) if rng.random() < 0.6 else log_uniform(rng, 0.03, 0.2)
    return rng.uniform(0.25, 0.85) - image * contrast


class _Scene:
    def __init__(self, rng: Generator, shape: Shape) -> None:
        self.rng, self.shape = rng, shape
        self.frame = _Box(complex(shape[1] - 1, shape[0] - 1) / 2, 1, shape[1], shape[0])
        self.image, self.ground, self.deposit = np.zeros((3, *shape), np.float32)
        self.steps: list[tuple[Array, complex, float, int]] = []

    def put(self, box: _Box, sheet: Array, opacity: float = 1) -> None:
        covered = box.laid(np.ones(sheet.shape), self.shape)
        self.image += opacity * (box.laid(sheet, self.shape) - covered * self.image)
        self.ground *= 1 - covered * (opacity == 1)

    def tread_on(self, trodden: tuple[Array, float], centre: complex, toe: complex) -> None:
        ink, middle = trodden
        box = _Box(centre, toe, *ink.shape[::-1])
        self.deposit += box.laid(left_by(self.rng, ink), self.shape) * self.rng.uniform(0.7, 1.2)
        self.steps.append((box.laid(ink, self.shape) > 0.3, toe, middle, ink.shape[1]))

    def ruler_beside(self, box: _Box, gap_px: float) -> None:
        rng, width = self.rng, self.rng.uniform(20, 65)
        centre = box.at(rng.normal(0, 0.06), 0.5) + 1j * box.along * (width / 2 + gap_px)
        along = box.along * _direction(rng.normal(0, 1.5))
        ruler = _Box(centre, along, box.length * rng.uniform(0.6, 1.4) + 40, width)
        self.put(ruler, _ruler(rng, ruler.shape()), 1 if rng.random() < 0.9 else 0.7)

    def furnish(self, box: _Box, gap_px: float) -> None:
        """Rulers along the sides of `box`, and labels, tape and blanked fields around it."""
        rng = self.rng
        box = box._replace(along=box.along * rng.choice([1, -1]))
        for chance in (0.85, 0.25, 0.12, 0.08):
            if rng.random() < chance:
                self.ruler_beside(box, rng.uniform(-0.5, 1) * gap_px)
            box = box.quarter_turned()
        for _ in range(rng.poisson(1.6)):
            centre = box.at(rng.uniform(-0.6, 0.6), rng.choice([-1, 1]) * rng.uniform(0.55, 0.95))
            along = box.along * _direction(rng.choice([0, 90, 180]) + rng.normal(0, rng.choice([2, 30])))
            item, kind = _Box(centre, along, log_uniform(rng, 40, 280), log_uniform(rng, 25, 130)), rng.random()
            if kind < 0.5:
                self.put(item, _label(rng, item.shape()))
            elif kind < 0.88:
                self.put(item._replace(along=1), np.full(item.shape(), rng.choice([0, 1, _tone(rng)])))
            else:
                self.put(item, _paper(rng, item.shape(), _tone(rng)), rng.uniform(0.2, 0.7))

    def taken(self) -> Photograph:
        rng = self.rng
        image = blur(self.image.clip(0, 1), log_uniform(rng, 0.2, 0.7))
        if rng.random() < 0.4:
            image += rng.uniform(0.3, 1.5) * (image - blur(image, 1.2))
        if rng.random() < 0.25:
            image = image * rng.uniform(0.4, 1) * (1 + 0.12 * noise(rng, self.shape, 300))
        if rng.random() < 0.4:
            image += log_uniform(rng, 0.002, 0.02) * noise(rng, self.shape, 1)
        grey = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
        if rng.random() < 0.7:
            jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))])[1]
            grey = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
        ground, steps = self.ground > 0.5, []
        for inked, toe, middle, length in self.steps:
            if (shown := inked & ground).sum() > 300:
                outline = cv2.convexHull(cv2.findNonZero(shown.astype(np.uint8)))[:, 0].astype(np.float32)
                along, touched = (points @ [toe.real, toe.imag] for points in (outline, np.argwhere(inked)[:, ::-1]))
                middle += (along.max() + along.min() - touched.max() - touched.min()) / 2 / max(length, SOLE_SHAPE[0])
                part = "forefoot" if middle > 0.5 else "heel"
                steps.append(Step(outline, toe, "whole sole" if np.ptp(along) > 0.68 * SOLE_SHAPE[0] else part))
        return Photograph(255 - grey if rng.random() < 0.5 else grey, steps, ground)


def _cropped(rng: Generator, treads: Sequence[Array]) -> Photograph:
    """A print that is already cut out, and perhaps turned on a plain ground, a clean impression, or bare ground."""
    ink, middle = _trodden(rng, treads, rng.random() < 0.45)
    toe = _direction(rng.uniform(0, 360)) if rng.random() < 0.25 else 1
    length, width = ink.shape[1] * rng.uniform(0.65, 1), len(ink) * rng.uniform(0.4, 1)
    corners = toe * (SQUARE.real * length + 1j * SQUARE.imag * width)
    scene = _Scene(rng, (round(np.ptp(corners.imag)), round(np.ptp(corners.real))))
    crop = _Box(scene.frame.centre, toe, length, width)
    clean = rng.random() < 0.12
    if clean or rng.random() < 0.9:
        scene.tread_on((ink, middle), crop.centre, toe * _direction(rng.normal(0, 4)))
    scene.ground = crop.laid(np.ones(np.add(crop.shape(), 2)), scene.shape)
    picture = impression(rng, crop.laid(ink, scene.shape)) if clean else _surface(rng, scene.deposit)
    scene.image = scene.ground * picture + (1 - scene.ground) * _tone(rng)
    return scene.taken()


def _places(rng: Generator, area: _Box, sizes: Sequence[Shape]) -> list[tuple[complex, complex]]:
    """A centre and a direction for each print, so that they lie mostly within `area` and apart."""
    places: list[tuple[complex, complex]] = []
    spines: list[Array] = []
    for width, length in sizes:
        free_attempts = rng.choice([4, 40])
        for attempt in range(90):
            turn = _direction(
                rng.uniform(0, 360) if attempt < free_attempts else rng.choice([0, 180]) + rng.normal(0, 6)
            )
            centre = area.at(*rng.uniform(-0.35, 0.35, 2))
            spine = centre + area.along * turn * np.linspace(-0.5, 0.5, 9) * max(length - 0.7 * width, 0)
            within = (spine - area.centre) / area.along
            room = min(area.length / 2 - abs(within.real).max(), area.width / 2 - abs(within.imag).max())
            if room > 85 - 0.7 * attempt and all(abs(spine[:, None] - other).min() > 195 for other in spines):
                break
        else:
            if places:
                continue
            centre, turn, spine = area.centre, 1, area.centre + area.along * np.linspace(-0.5, 0.5, 9) * length
        places.append((centre, area.along * turn))
        spines.append(spine)
    return places


def photograph(rng: Generator, treads: Sequence[Array], prints: int | None = None) -> Photograph:
    """Up to that many `prints` of `treads` in one picture. By default none, one, two or one that is already cropped."""
    if prints is None and rng.random() < 0.13:
        return _cropped(rng, treads)
    prints = int(rng.choice(3, p=[0.16, 0.62, 0.22])) if prints is None else prints
    lifted = rng.random() < (0.65 if prints < 2 else 0.4)
    whole = rng.random() < (0.3 if lifted and prints > 1 else 0.5)
    trodden = [_trodden(rng, treads, rng.random() < 0.5 if number else whole) for number in range(prints)]
    zoom = rng.uniform(0.9, 1.1) if lifted and prints < 2 else rng.uniform(0.85, 1.25) + 0.15 * (prints > 1)
    scene = _Scene(rng, (round(450 * zoom * rng.uniform(0.85, 1.1)), round(615 * zoom)))
    area = frame = scene.frame
    if lifted:
        length = rng.uniform(520, 720) if whole or prints > 1 or rng.random() < 0.3 else rng.uniform(230, 480)
        along = _direction(rng.normal(0, 2) if rng.random() < 0.85 else rng.uniform(-45, 45))
        width = rng.uniform(190, 320) if prints < 2 and rng.random() < 0.8 else rng.uniform(280, 480)
        if prints < 2 and rng.random() < 0.2:  # a piece that the print may overrun
            length, width = rng.uniform(120, 450), rng.uniform(90, 260)
        area = _Box(frame.at(*rng.normal(0, 0.05, 2)), along, length, width)
        scene.image = _stand(rng, scene.shape)
        for margin in sorted(rng.uniform(5, 110, rng.integers(0, 3)), reverse=True):
            centre = area.centre + complex(*rng.uniform(-0.6, 0.6, 2)) * margin
            card = _Box(centre, along * _direction(rng.normal(0, 1.2)), length + 1.5 * margin, width + 2 * margin)
            scene.put(card, _paper(rng, card.shape(), _tone(rng)))
    places = _places(rng, area, [ink.shape for ink, _ in trodden])
    for own, (centre, toe) in zip(trodden, places, strict=False):
        scene.tread_on(own, centre, toe)
    scene.ground = area.laid(np.ones(area.shape()), scene.shape)
    if lifted and rng.random() < 0.25:  # cut by hand, or lifted unevenly
        edge = cv2.blur(scene.ground, (41, 41)) + rng.uniform(0, 0.12) * rough_noise(rng, scene.shape, 60)
        scene.ground *= cover(30 * (edge - 0.72))
    scene.image += scene.ground * (_surface(rng, scene.deposit) - scene.image)
    if lifted and len(places) == 2 and rng.random() < 0.5:  # two lifters, side by side
        (first, _), (second, _) = places
        gap = _Box((first + second) / 2, 1j * (second - first) / abs(second - first), 900, rng.uniform(15, 60))
        scene.put(gap, _ruler(rng, gap.shape()) if rng.random() < 0.5 else _paper(rng, gap.shape(), _tone(rng)))
    if lifted:
        scene.furnish(area, 14)
    elif scene.steps and scene.steps[0][0].any():
        (x, y), sides, degrees = cv2.minAreaRect(cv2.findNonZero(scene.steps[0][0].astype(np.uint8)))
        around = _Box(complex(x, y), _direction(degrees), sides[0] + 50, sides[1] + 50)
        around = around if around.length > around.width else around.quarter_turned()
        scene.furnish(around if prints < 2 and rng.random() < 0.7 else frame._replace(width=0.8 * frame.width), 30)
    else:
        scene.furnish(_Box(frame.centre, _direction(rng.uniform(0, 360)), 450, 240), 30)
    return scene.taken()
