"""Train the default model on generated soles alone: the basis, then what is fitted to its responses."""

from pathlib import Path

import click
import numpy as np

from outsole.engine import reference
from outsole.engine.arrays import Array
from outsole.engine.basis import Basis
from outsole.engine.learned import LearnedModel
from outsole.engine.synth import cases
from outsole.engine.threads import parallel
from training.basis import train
from training.dictionary import fit_dictionary, fit_lags

ROOT = Path(__file__).parents[1]
#: No test or benchmark uses this seed.
SEED, SOLES, DECOYS = 900, 400, 20


def complete(arrays: dict[str, Array]) -> dict[str, Array]:
    """The basis's weights with the dictionary, the responses' second moments, and soles that match no real print."""
    basis = Basis(arrays)
    soles = list(parallel(lambda number: reference.measure(basis, cases.reference(SEED, number)), range(SOLES)))
    arrays = arrays | fit_dictionary(soles) | {"lags": fit_lags(soles[: SOLES // 4])}
    model = LearnedModel(arrays, {})
    return arrays | {
        "decoys": np.stack([model.encode(cases.reference(SEED, SOLES + n)).structure for n in range(DECOYS)])
    }


@click.command(help=__doc__)
@click.option("--steps", default=5700, show_default=True)
@click.option("--checkpoint", type=Path, default=ROOT / "runs/basis.pt", help="Training resumes from this file.")
@click.option("--out", type=Path, default=ROOT / "index_builder/models/default.npz")
def main(steps: int, checkpoint: Path, out: Path) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    arrays = complete(train(checkpoint, steps, decay_steps=max(1, round(0.35 * steps))).export())
    np.savez_compressed(out, allow_pickle=False, **arrays)
    click.echo(f"Wrote {out}")


if __name__ == "__main__":
    main()
