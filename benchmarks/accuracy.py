"""The default model on generated prints: the cascade, the strong-candidate flag, shoe sizes and each ingredient."""

from collections.abc import Iterable
from copy import copy
from itertools import product
from typing import Any
from unittest.mock import patch

import click
import numpy as np

from benchmarks.common import FID300, SCALE, fid300_labels, markdown, recalls, with_interval
from benchmarks.memory import Search
from outsole.cluster.ranking import MATCHED, SHORTLIST, Depths
from outsole.engine import reference
from outsole.engine.arrays import Array
from outsole.engine.blocks import REFERENCE_STEP
from outsole.engine.contract import Encoding
from outsole.engine.learned import LearnedModel
from outsole.engine.synth import cases
from outsole.engine.threads import parallel
from outsole.index_builder.images import read_image
from outsole.index_builder.presets import create_model
from outsole.results import STRONG_BELOW

#: Training does not use this seed.
SEED, REFERENCES = 41, 1175
WRONG_SOLES = (REFERENCES - 1, 150, 10)
LENGTHS_CM = (22, 25.5, 29, 34)


class Gallery:
    def __init__(self, pictures: Iterable[Array]) -> None:
        self.model = LearnedModel(create_model("default").arrays(), {})
        self.cells = list(parallel(lambda picture: reference.measure(self.model.basis, picture), pictures))
        self.grids = list(parallel(self.model.dictionary.encode, self.cells))
        self.rows = self._rows(self.model.arrays()["lags"])

    def _rows(self, lags: Array) -> list[list[Encoding]]:
        covariance = reference.part_covariance(lags)
        structures = parallel(lambda pair: reference.pack(*pair, covariance), zip(self.cells, self.grids, strict=True))
        return [[Encoding(*pair)] for pair in zip(self.grids, structures, strict=True)]

    def variant(self, rarity: bool = True, **settings: Any) -> "Gallery":
        other = copy(self)
        other.model = LearnedModel(self.model.arrays(), settings)
        if not rarity:
            # A part's deviation then follows from its length alone, and is the same on average.
            lags = np.zeros((11, 11, 32, 32))
            lags[5, 5] = np.eye(32)
            levels = [np.rint(cells / REFERENCE_STEP).astype(np.int16) for cells in self.cells[:50]]
            covariances = map(reference.part_covariance, (self.model.arrays()["lags"], lags))
            usual, plain = (np.mean([reference.deviations(own, each).mean() for own in levels]) for each in covariances)
            other.rows = self._rows(lags * (usual / plain) ** 2)
        return other

    def rank(self, picture: Array, truth: int) -> int:
        return Search(self.model, self.model.prepare(picture, None, upright=True)).rank(self.rows, truth)


def _generated() -> Gallery:
    return Gallery(cases.reference(SEED, number) for number in range(REFERENCES))


def _probe(number: int) -> tuple[Array, int]:
    return cases.probe(SEED, number, number % REFERENCES), number % REFERENCES


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--probes", default=1000)
def flags(probes: int) -> None:
    """The cascade against an exhaustive search, and how often chance gives each figure."""
    gallery, outcomes = _generated(), []
    model = gallery.model
    for picture, truth in map(_probe, range(probes)):
        probe = model.prepare(picture, None, upright=True)
        search = Search(model, probe)
        listed, whole = (search.ranking(gallery.rows, Depths.of(REFERENCES, 1, each, True)) for each in (False, True))
        wrong = np.random.default_rng(truth).permutation(np.delete(whole.scores, whole.ids.index(str(truth))))
        chance = [model.by_chance(probe, wrong[:count], count).min() for count in WRONG_SOLES]
        right = dict(zip(listed.ids, model.by_chance(probe, listed.scores, REFERENCES), strict=False))
        outcomes.append((listed.rank(str(truth)), whole.rank(str(truth)), right.get(str(truth), REFERENCES), *chance))
    cascade, exhaustive, right, *wrongs = np.array(outcomes).T
    searches = {"cascade": cascade, "exhaustive": exhaustive}
    rows = ([name, *(with_interval(ranks <= cut) for cut in (1, 12))] for name, ranks in searches.items())
    click.echo(markdown(["Upright", "@1", "@12"], rows))
    header = ["By chance below", "Right sole", *(f"Best of {n} wrong ones" for n in WRONG_SOLES)]
    limits = sorted({1, 0.1, 0.01, STRONG_BELOW}, reverse=True)
    click.echo(markdown(header, ([x, *(f"{100 * (e < x).mean():.1f}" for e in (right, *wrongs))] for x in limits)))


@main.command()
@click.option("--probes", default=40, help="For each length and kind.")
def sizes(probes: int) -> None:
    """Prints of other sizes against references of 29 cm."""
    own = [cases.sized(SEED + 1, number, 29, True)[0] for number in range(probes)]
    gallery, rows = Gallery([*own, *(cases.reference(SEED, n) for n in range(REFERENCES - probes))]), []
    for scales, length_cm in product((True, False), LENGTHS_CM):
        if scales or length_cm != 29:
            pictures = (cases.sized(SEED + 1, number, length_cm, scales)[1] for number in range(probes))
            ranks = [gallery.rank(picture, truth) for truth, picture in enumerate(pictures)]
            rows.append(["scaled" if scales else "cut to size", length_cm, *recalls(ranks, (1, 12))])
    click.echo(markdown(["Tread", "Length, cm", "@1", "@12"], rows))


def _ingredients(gallery: Gallery, labelled: Iterable[tuple[Array, int]]) -> dict[str, list[str]]:
    in_round_2 = {
        "weights for rare parts": gallery.variant(rarity=False),
        "the convex term": gallery.variant(part_convexity=0.0),
        "moving parts and regions": gallery.variant(part_cost_nats=1e3, region_cost_nats=1e3),
    }
    no_prior, count, ranks = gallery.variant(size_spread=1e3), len(gallery.rows), dict[str, list[int]]()
    shorter = {"three quarters of the shortlist": (MATCHED, SHORTLIST // 4), "round 2": (1, 1)}
    for picture, truth in labelled:
        probe = gallery.model.prepare(picture, None, upright=True)
        search = Search(gallery.model, probe)
        found = {"nothing": search.rank(gallery.rows, truth)}
        found |= {name: Search(other.model, probe).rank(other.rows, truth) for name, other in in_round_2.items()}
        found["the prior on size"] = no_prior.rank(picture, truth)
        with patch("outsole.cluster.ranking.CLOSE_LOOK", 1):
            found["the close look"] = search.rank(gallery.rows, truth)
        found |= {name: search.rank(gallery.rows, truth, Depths(1, *own, count)) for name, own in shorter.items()}
        for name, rank in found.items():
            ranks.setdefault(name, []).append(rank)
    return {name: recalls(own, (1, 12)) for name, own in ranks.items()}


@main.command()
@click.option("--generated", default=0, help="Use this many generated prints in place of the real ones.")
def ingredients(generated: int) -> None:
    """Upright searches of the FID-300 crops with one ingredient left out."""
    if generated:
        table = _ingredients(_generated(), map(_probe, range(generated)))
    else:
        files = {path.stem: path for path in sorted((FID300 / "references").iterdir())}
        labelled = ((read_image(probe, SCALE), list(files).index(truth)) for probe, truth in fid300_labels())
        table = _ingredients(Gallery(read_image(path, SCALE) for path in files.values()), labelled)
    click.echo(markdown(["Without", "@1", "@12"], ([name, *shares] for name, shares in table.items())))


if __name__ == "__main__":
    main()
