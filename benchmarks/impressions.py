"""References with several impressions: what the hierarchy gains, and what it costs other treads."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.common import FID300, SCALE, fid300_labels, markdown
from benchmarks.memory import Search
from outsole.engine.arrays import Array
from outsole.engine.contract import Encoding
from outsole.engine.geometry import PX_PER_CM
from outsole.engine.learned import LearnedModel
from outsole.engine.probe import Probe
from outsole.engine.scan import Codes
from outsole.engine.synth import cases
from outsole.engine.synth.fields import blur, cover, noise
from outsole.engine.synth.prints import impression
from outsole.engine.synth.tread import SOLE_SHAPE
from outsole.engine.threads import parallel
from outsole.index_builder.images import read_image
from outsole.index_builder.presets import create_model

#: Training does not use this seed.
SEED = 43
#: The control multiplies the score of every reference that has further impressions, and looks at none of them.
BONUS = 1.3
VARIANTS = ("One impression", "Best of separate entries", "Semantic hierarchy", f"Control: a bonus of {BONUS}")
#: A part is worn if this share of its ink has changed.
WORN = 0.2


class Model(LearnedModel):
    """Leaving one out aligns each picture several times."""

    def __init__(self) -> None:
        super().__init__(create_model("default").arrays(), {})
        self._recent: dict[tuple[bytes, bool], Probe] = {}

    def prepare(self, image: Array, area: Array | None, upright: bool, gallery: int = 0) -> Probe:
        if gallery:
            return super().prepare(image, area, upright, gallery)
        if (key := (image.tobytes(), upright)) not in self._recent:
            self._recent = dict(list(self._recent.items())[-12:]) | {key: super().prepare(image, area, upright)}
        return self._recent[key]

    def variants(self, pictures: Sequence[Array]) -> list[list[Encoding]]:
        rows = list(map(self.encode, pictures))
        return [rows[:1], rows, self.learn(pictures, rows)]


def _ranks(model: Model, probe: Probe, truth: int, *galleries: Sequence[list[list[Encoding]]]) -> list[list[int]]:
    """In each gallery, whose references hold the rows of each variant, the rank by each variant and by the control."""
    search, ranks = Search(model, probe), []
    for gallery in galleries:
        rankings = [search.ranking([own[n] for own in gallery]) for n in range(len(VARIANTS) - 1)]
        found, plain = [ranking.rank(str(truth)) for ranking in rankings], rankings[0]
        scores = plain.scores * [BONUS if len(gallery[int(n)][1]) > 1 else 1 for n in plain.ids[: len(plain.scores)]]
        at = plain.ids.index(str(truth))
        ranks.append([*found, int((scores >= scores[at]).sum()) if at < len(scores) else found[0]])
    return ranks


def _alone(encoding: Encoding) -> list[list[Encoding]]:
    return [[encoding]] * (len(VARIANTS) - 1)


def _table(ranks: dict[str, Any]) -> str:
    header = ["", *(f"{name} ({len(own)}) @{cut}" for name, own in ranks.items() for cut in (1, 12))]
    counts = np.concatenate([[(np.array(own) <= cut).sum(0) for cut in (1, 12)] for own in ranks.values()])
    return markdown(header, ([name, *row] for name, row in zip(VARIANTS, counts.T, strict=True)))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def real() -> None:
    """Each FID-300 crop, with all the others enrolled; and again with its own reference left as it was."""
    model, files = Model(), {path.stem: path for path in sorted((FID300 / "references").iterdir())}
    plain = list(map(_alone, parallel(lambda path: model.encode(read_image(path, SCALE)), files.values())))
    prints: dict[int, dict[Path, Array]] = defaultdict(dict)
    for path, name in fid300_labels():
        prints[list(files).index(name)][path] = read_image(path, SCALE)
    enrolled, without = list(plain), {}
    for truth, own in prints.items():
        first = read_image(list(files.values())[truth], SCALE)
        enrolled[truth] = model.variants([first, *own.values()])
        for path in own:
            mates = [picture for other, picture in own.items() if other != path]
            without[path] = model.variants([first, *mates]) if mates else plain[truth]
    for upright in (False, True):
        ranks = defaultdict(list)
        for truth, own in prints.items():
            for path, picture in own.items():
                galleries = (
                    [*enrolled[:truth], rows, *enrolled[truth + 1 :]] for rows in (without[path], plain[truth])
                )
                helped, alone = _ranks(model, model.prepare(picture, None, upright, len(plain)), truth, *galleries)
                ranks["With a mate" if len(own) > 1 else "Without"].append(helped)
                ranks["Own mates withheld"].append(alone)
        click.echo(f"{'Upright' if upright else 'Any angle'}\n\n{_table(dict(sorted(ranks.items())))}")


@main.command()
@click.option("--probes", default=1000)
@click.option("--references", default=200)
@click.option("--enrolled", default=40, help="So many of them get two scene prints each.")
def others(probes: int, references: int, enrolled: int) -> None:
    """Generated prints of the treads that have no further impression, upright."""
    model, ranks = Model(), []
    gallery = list(map(_alone, parallel(lambda n: model.encode(cases.reference(SEED, n)), range(references))))
    for n in range(enrolled):
        mates = (cases.probe(SEED, probes + 2 * n + k, n) for k in range(2))
        gallery[n] = model.variants([cases.reference(SEED, n), *mates])
    for number in range(probes):
        truth = enrolled + number % (references - enrolled)
        ranks += _ranks(model, model.prepare(cases.probe(SEED, number, truth), None, True), truth, gallery)
    click.echo(_table({"Other treads": ranks}))


def _worn(number: int, ink: Array) -> Array:
    """In a third of the sole or so, raised lines merge into broad faces, or fine ones are ground away."""
    rng = np.random.default_rng([SEED, number])
    ground = cover(5 * (blur(ink, rng.uniform(4, 7)) - rng.uniform(0.35, 0.6)) + noise(rng, ink.shape, 12) * 0.5)
    return ink + cover(3 * (noise(rng, ink.shape, 90) - 0.4)) * (ground * cover(8 * blur(ink, 7) - 1) - ink)


@main.command()
@click.option("--soles", default=30)
def wear(soles: int) -> None:
    """Missed parts of worn soles, in a model of the new sole alone and in one that has seen it worn once."""
    model, missed = Model(), defaultdict[tuple[str, str], list[bool]](list)
    for number in range(soles):
        rng, ink = np.random.default_rng([SEED, number, 1]), cases.tread(SEED, number)
        changed = blur(np.abs((worn := _worn(number, ink)) - ink), 14) > WORN
        seen, again = (np.rint(255 * impression(rng, worn)).astype(np.uint8) for _ in range(2))
        simple, _, semantic = model.variants([cases.reference(SEED, number), seen])
        prints = {
            "A test impression of the worn sole": again,
            "A scene print of it": cases.print_of(rng, worn, 1.0, np.array(SOLE_SHAPE)),
            "A scene print of another tread": cases.probe(SEED, number, soles + number),
        }
        for name, picture in prints.items():
            probe = model.prepare(picture, None, True)
            (hints,) = model.scan(probe, Codes.pack([simple[0].codes]))[1]
            for kind, rows in (("simple", simple), ("semantic", semantic)):
                parts = model.match(probe, rows[0].structure, hints).parts
                places = (parts["reference_cm"] * PX_PER_CM + np.array(SOLE_SHAPE) / 2).astype(int)
                missed[name, f"All parts, {kind}"] += (~parts["found"]).tolist()
                missed[name, f"Worn parts, {kind}"] += (~parts["found"][changed[*places.T]]).tolist()
    columns = [f"{which} parts, {kind}" for which in ("All", "Worn") for kind in ("simple", "semantic")]
    table = ([name, *(f"{100 * np.mean(missed[name, column]):.1f}" for column in columns)] for name in prints)
    click.echo(markdown(["Missed, %", *columns], table))


if __name__ == "__main__":
    main()
