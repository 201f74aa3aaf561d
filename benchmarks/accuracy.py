"""The default model on generated prints: the cascade, the strong-candidate flag, shoe sizes and each ingredient.

It calls the engine directly, so that several variants can share one search's work.
"""

from collections.abc import Iterable
from copy import copy
from itertools import product
from typing import Any

import click
import numpy as np

from benchmarks.common import FID300, SCALE, fid300_labels, markdown, recalls, with_interval
from outsole.cluster.ranking import CLOSE_LOOK
from outsole.engine import reference
from outsole.engine.arrays import Array
from outsole.engine.blocks import REFERENCE_STEP
from outsole.engine.learned import LearnedModel
from outsole.engine.probe import Probe
from outsole.engine.scan import Codes
from outsole.engine.synth import cases
from outsole.engine.threads import parallel
from outsole.index_builder.images import read_image
from outsole.index_builder.presets import create_model
from outsole.search import SHORTLIST, STRONG_BELOW

#: Training does not use this seed.
SEED, REFERENCES = 41, 1175
#: Those outside the shortlist follow it in scan order.
UNLISTED = -1e6
WRONG_SOLES = (REFERENCES - 1, 150, 10)
LENGTHS_CM = (22, 25.5, 29, 34)


class Gallery:
    def __init__(self, pictures: Iterable[Array]) -> None:
        self.model = LearnedModel(create_model("default").arrays(), {})
        self.cells = list(parallel(lambda picture: reference.measure(self.model.basis, picture), pictures))
        self.grids = list(parallel(self.model.dictionary.encode, self.cells))
        self.codes = Codes.pack(self.grids)
        self.structures = self._structures(self.model.arrays()["lags"])

    def _structures(self, lags: Array) -> list[Array]:
        covariance = reference.part_covariance(lags)
        return list(parallel(lambda pair: reference.pack(*pair, covariance), zip(self.cells, self.grids, strict=True)))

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
            other.structures = self._structures(lags * (usual / plain) ** 2)
        return other

    def cascades(self, probe: Probe, *shortlists: int, close: int = CLOSE_LOOK) -> list[Array]:
        """For each length of the shortlist, every reference's score."""
        scanned, hints = self.model.scan(probe, self.codes)
        order, exact, closer = (
            np.argsort(-scanned, kind="stable"),
            np.zeros(len(scanned)),
            np.full(len(scanned), np.nan),
        )

        def score(rows: Array) -> None:
            exact[rows] = [self.model.score(probe, self.structures[row], hints[row]) for row in rows]

        def look_closely(row: int) -> None:
            closer[row] = self.model.match(probe, self.structures[row], hints[row]).score

        list(parallel(score, np.array_split(order[: max(shortlists)], 16)))
        results = []
        for listed in (order[:length] for length in shortlists):
            scores, best = scanned + UNLISTED, listed[np.argsort(-exact[listed])[:close]]
            list(parallel(look_closely, best[np.isnan(closer[best])]))
            scores[listed], scores[best] = exact[listed], closer[best]
            results.append(scores)
        return results

    def scores(self, probe: Probe, close: int = CLOSE_LOOK) -> Array:
        return self.cascades(probe, SHORTLIST, close=close)[0]


def _rank(scores: Array, truth: int) -> int:
    return int((scores >= scores[truth]).sum())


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
        listed, whole = gallery.cascades(probe, SHORTLIST, REFERENCES)
        wrong = np.random.default_rng(truth).permutation(np.delete(whole, truth))
        chance = [model.by_chance(probe, wrong[:count], count).min() for count in WRONG_SOLES]
        right = model.by_chance(probe, listed, REFERENCES)[truth]
        outcomes.append((_rank(listed, truth), _rank(whole, truth), right, *chance))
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
            prepared = (gallery.model.prepare(picture, None, upright=True) for picture in pictures)
            ranks = [_rank(gallery.scores(probe), truth) for truth, probe in enumerate(prepared)]
            rows.append(["scaled" if scales else "cut to size", length_cm, *recalls(ranks, (1, 12))])
    click.echo(markdown(["Tread", "Length, cm", "@1", "@12"], rows))


def _ingredients(gallery: Gallery, labelled: Iterable[tuple[Array, int]]) -> dict[str, list[str]]:
    in_round_2 = {
        "weights for rare parts": gallery.variant(rarity=False),
        "the convex term": gallery.variant(part_convexity=0.0),
        "moving parts and regions": gallery.variant(part_cost_nats=1e3, region_cost_nats=1e3),
    }
    no_prior, ranks = gallery.variant(size_spread=1e3), dict[str, list[int]]()
    for picture, truth in labelled:
        probe = gallery.model.prepare(picture, None, upright=True)
        whole, short, scanned = gallery.cascades(probe, SHORTLIST, SHORTLIST // 4, 0)
        variants = {"nothing": whole} | {name: other.scores(probe) for name, other in in_round_2.items()}
        variants["the prior on size"] = no_prior.scores(no_prior.model.prepare(picture, None, upright=True))
        variants["the close look"] = gallery.scores(probe, close=0)
        variants |= {"three quarters of the shortlist": short, "round 2": scanned}
        for name, varied in variants.items():
            ranks.setdefault(name, []).append(_rank(varied, truth))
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
