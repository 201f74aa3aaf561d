"""Train the locator on generated photographs alone, over the shipped basis."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.masks.cues import cues
from outsole.engine.masks.features import Describer
from outsole.engine.masks.hypotheses import MOST, Caster
from outsole.engine.synth import cases
from outsole.engine.synth.photographs import photograph
from outsole.engine.threads import parallel
from outsole.index_builder.locator import shipped_basis
from training.masks_aspects import collect_sightings, fit_vocabulary, merge_aspects
from training.masks_network import Example, example, train
from training.masks_svm import fit_svm

ROOT = Path(__file__).parents[1]
#: No test or benchmark uses this seed.
SEED = 901
#: A set has this many photographs, of so many treads of its own.
PHOTOGRAPHS, TREADS = 400, 80
#: The aspects, the words and the SVM are fitted on sets that the network has not seen.
HELD_OUT = 2


def _examples(number: int) -> list[Example]:
    treads = [cases.tread(SEED, number * TREADS + n) for n in range(TREADS)]
    taken = (photograph(np.random.default_rng([SEED, number, n]), treads) for n in range(PHOTOGRAPHS))
    return list(parallel(lambda own: example(own, cues(shipped_basis(), own.image)), taken))


def _kept(path: Path, make: Callable[..., Any], *arguments: Any) -> Any:
    if not path.exists():
        path.write_bytes(pickle.dumps(make(*arguments)))
    return pickle.loads(path.read_bytes())


def complete(weights: dict[str, Array], examples: list[Example]) -> dict[str, Array]:
    """The network's weights with the aspects, the words, where each word was seen, and the SVM."""
    described = list(map(Describer(weights).describe, (own.cues for own in examples)))
    weights = weights | merge_aspects([step for own in examples for step in own.steps])
    weights["vocabulary"] = fit_vocabulary(described)
    weights["nudges"] = np.random.default_rng(SEED).standard_normal((4, MOST)).astype(np.float16)
    weights |= collect_sightings(examples, described, weights)
    return weights | fit_svm(Caster(weights), examples, described)


@click.command(help=__doc__)
@click.option("--sets", default=7, show_default=True, help=f"Of {PHOTOGRAPHS} photographs each, for the network.")
@click.option("--steps", default=8000, show_default=True)
@click.option(
    "--work", type=Path, default=ROOT / "runs/masks", help="Stages found here are reused. Empty it to retrain."
)
@click.option("--out", type=Path, default=ROOT / "index_builder/models/masks.npz")
def main(sets: int, steps: int, work: Path, out: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)

    def examples(numbers: range) -> list[Example]:
        return [own for n in numbers for own in _kept(work / f"set-{n}.pickle", _examples, n)]

    network = _kept(
        work / f"network-{sets}-{steps}.pickle", lambda: train(examples(range(HELD_OUT, HELD_OUT + sets)), steps)
    )
    np.savez_compressed(out, allow_pickle=False, **complete(network, examples(range(HELD_OUT))))
    click.echo(f"Wrote {out}")


if __name__ == "__main__":
    main()
