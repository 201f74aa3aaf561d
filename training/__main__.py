"""Train the default model on generated soles alone: the basis, then the dictionary, then the parts' scores."""

from pathlib import Path

import click
import numpy as np

from outsole.engine import reference
from outsole.engine.basis import Basis
from outsole.engine.contract import Encoding
from outsole.engine.dictionary import Dictionary
from outsole.engine.learned import LearnedModel
from outsole.engine.params import Params
from outsole.engine.synth import cases
from outsole.engine.threads import parallel
from training.basis import train
from training.calibration import FIRST_GUESS, fit_part_llr, part_llr
from training.dictionary import fit_dictionary

ROOT = Path(__file__).parents[1]
#: No test or benchmark uses this seed.
SEED, SOLES, PROBES = 900, 400, 120


@click.command(help=__doc__)
@click.option("--steps", default=5700, show_default=True)
@click.option("--checkpoint", type=Path, default=ROOT / "runs/basis.pt", help="Training resumes from this file.")
@click.option("--out", type=Path, default=ROOT / "index_builder/models/default.npz")
def main(steps: int, checkpoint: Path, out: Path) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    arrays = train(checkpoint, steps, decay_steps=max(1, round(0.35 * steps))).export()
    basis = Basis(arrays, Params())
    soles = list(parallel(lambda number: reference.measure(basis, cases.reference(SEED, number)), range(SOLES)))
    arrays |= fit_dictionary(soles)
    dictionary = Dictionary(arrays["atoms"], arrays["prior"], Params())
    gallery = [Encoding(dictionary.encode(cells), reference.pack(cells)) for cells in soles]
    model = LearnedModel(arrays | {"part_llr": part_llr(FIRST_GUESS)}, {})
    arrays["part_llr"] = fit_part_llr(model, gallery, SEED, PROBES)
    np.savez_compressed(out, allow_pickle=False, **arrays)
    click.echo(f"Wrote {out}")


if __name__ == "__main__":
    main()
