"""How often the scale is read from the FID-300 photographs, rescaled by 1 to 3 and padded, and how often wrongly."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from io import BytesIO

import click
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageOps

from benchmarks.common import FID300, SCALE, markdown
from outsole.engine.errors import InputError
from outsole.index_builder.decoding import Upload, opened
from outsole.index_builder.scale import RulerScale
from outsole.index_builder.tags import scale_of

OUTCOMES = ("Within 3%", "Off by 3 to 10%", "Off by more", "Asks")
#: A ruler is painted out with a band of this width, right across the photograph.
BAND_CM = 5


def _enlarged(image: Image.Image, rng: Generator) -> tuple[Image.Image, float]:
    """With its true px/cm. Each margin is up to 30% of the longer side."""
    factor = rng.uniform(1, 3)
    image = image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.BICUBIC)
    margins = tuple(rng.integers(round(0.3 * max(image.size)), size=4).tolist())
    return ImageOps.expand(image, margins, int(rng.integers(256))), SCALE.ppcm * factor


def _read(image: Image.Image) -> tuple[RulerScale | None, float]:
    """With the seconds of processor time, from a JPEG file."""
    image.save(file := BytesIO(), "JPEG", quality=90)
    started = time.process_time()
    try:
        with opened(Upload("photo.jpg", file.getvalue())) as picture:
            scale = scale_of(picture, None)
    except InputError:
        scale = None
    return scale if isinstance(scale, RulerScale) else None, time.process_time() - started


def _painted(image: Image.Image, scale: RulerScale) -> Image.Image:
    start, end = np.reshape(scale.ends, (2, 2))
    line = np.r_[start - 50 * (end - start), end + 50 * (end - start)].tolist()
    ImageDraw.Draw(image := image.copy()).line(line, 128, round(BAND_CM * scale.ppcm))
    return image


def _trials(rng: Generator, every: int) -> Iterator[tuple[str, float, RulerScale | None, float]]:
    """Each picture's kind and true px/cm, what was read, and the seconds."""
    for path in sorted((FID300 / "photos").iterdir())[::every]:
        image, ppcm = _enlarged(Image.open(path).convert("L"), rng)
        scale, seconds = _read(image)
        yield "Photographs", ppcm, scale, seconds
        turned = ImageOps.mirror(image).rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC, expand=True)
        yield "Mirrored, and turned by any angle", ppcm, *_read(turned)
        if scale:
            yield "The ruler that was read, painted out", ppcm, *_read(_painted(image, scale))
    for path in sorted((FID300 / "probes").iterdir())[::every]:
        image, ppcm = _enlarged(Image.open(path).convert("L"), rng)
        yield "The authors' crops of the prints", ppcm, *_read(image)


@click.command(help=__doc__)
@click.option("--seed", default=0)
@click.option("--every", default=1, help="Take only every n-th picture.")
def main(seed: int, every: int) -> None:
    counts, times = defaultdict[str, Counter[str]](Counter), defaultdict[str, list[float]](list)
    for kind, ppcm, scale, seconds in _trials(np.random.default_rng(seed), every):
        counts[kind][OUTCOMES[np.searchsorted((0.03, 0.1), abs(scale.ppcm / ppcm - 1)) if scale else -1]] += 1
        times[kind].append(seconds)
    rows = [
        [kind, own.total(), *(own[outcome] for outcome in OUTCOMES), f"{statistics.median(times[kind]):.2f} s"]
        for kind, own in counts.items()
    ]
    click.echo(markdown(["Pictures", "Number", *OUTCOMES, "Median time"], rows))


if __name__ == "__main__":
    main()
