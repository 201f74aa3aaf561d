"""The comparisons of the thesis's 6.2.3 to 6.2.5, on 50 seeded probes and 150 references that include theirs.

A rerun skips each model whose settings, code and data are unchanged.
"""

import csv
import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path

import click
import numpy as np

from benchmarks import fourier_mellin
from benchmarks.common import FID300, RUNS, SCALE, markdown, recalls
from outsole.engine import contrast, thesis
from outsole.engine.arrays import Array
from outsole.engine.thesis.model import TreeModel
from outsole.engine.thesis.presets import PRESETS, TreeParams
from outsole.engine.threads import parallel
from outsole.evaluation import Evaluation, Outcome
from outsole.index_builder import images
from outsole.index_builder.build import SAMPLE_PICTURES
from outsole.index_builder.images import read_image

PROBES, REFERENCES, SEED = 50, 150, 0
CUTS = (1, 2, 8, 15)
CLASSICAL = "fourier-mellin"
MATCHING_ONLY = ("weight", "leaf_reach_px", "leaf_reach_deg", "part_reach_px", "occlusion_layer")


@cache
def subset() -> tuple[list[tuple[Path, str]], list[Path]]:
    rng = np.random.default_rng(SEED)
    with (FID300 / "labels.csv").open() as file:
        rows = [(FID300 / row["probe"], row["reference"]) for row in csv.DictReader(file)]
    labels = [rows[k] for k in sorted(rng.choice(len(rows), PROBES, replace=False))]
    wanted, files = {name for _, name in labels}, sorted((FID300 / "references").iterdir())
    shuffled = [files[k] for k in rng.permutation(len(files))]
    return labels, sorted(sorted(shuffled, key=lambda path: path.stem not in wanted)[:REFERENCES])


@cache
def _gallery(params: TreeParams) -> list[Array]:
    model = TreeModel.create(params, [])
    return list(parallel(lambda path: model.encode(read_image(path, SCALE)).structure, subset()[1]))


def _scorer(name: str) -> Callable[[Array], Array]:
    """From a probe's picture to its score against each reference."""
    pictures = [read_image(path, SCALE) for path in subset()[1]]
    if name == CLASSICAL:
        signatures = np.stack([fourier_mellin.signature(picture) for picture in pictures])
        return lambda picture: fourier_mellin.scores(fourier_mellin.signature(picture), signatures)
    model = TreeModel.create(PRESETS[name], pictures[:: -(-len(pictures) // SAMPLE_PICTURES)])
    # Presets that differ only in how they match share the trees that they learn.
    gallery = _gallery(replace(model.params, **dict.fromkeys(MATCHING_ONLY, 0)))  # type: ignore[arg-type]

    def scores(picture: Array) -> Array:
        probe = model.prepare(picture, None, upright=True)
        return np.array(list(parallel(lambda structure: model.score(probe, structure, np.empty(0)), gallery)))

    return scores


def _evaluate(name: str) -> Evaluation:
    (labels, references), scorer = subset(), _scorer(name)
    outcomes, wrong, ids = [], [], [path.stem for path in references]
    for probe, reference in labels:
        started = time.perf_counter()
        scores, own = scorer(read_image(probe, SCALE)), ids.index(reference)
        rank = int((scores >= scores[own]).sum())
        outcomes.append(Outcome(probe, reference, rank, scores[own], time.perf_counter() - started))
        wrong.append(np.delete(scores, own))
    return Evaluation(tuple(outcomes), len(references), SCALE, np.concatenate(wrong))


def _result(name: str) -> dict:
    labels, references = subset()
    shared = (contrast, images, fourier_mellin, sys.modules[__name__])
    code = [*(Path(str(module.__file__)) for module in shared), *sorted(Path(thesis.__file__).parent.glob("*.py"))]
    data = [FID300 / "labels.csv", *references, *(probe for probe, _ in labels)]
    inputs = b"".join(path.read_bytes() for path in (*code, *data))
    saved = RUNS / "thesis" / f"{name}-{sha256(inputs).hexdigest()[:12]}.json"
    if not saved.exists():
        evaluation = _evaluate(name)
        saved.parent.mkdir(parents=True, exist_ok=True)
        ranks = [outcome.rank for outcome in evaluation.outcomes]
        saved.with_suffix(".part").write_text(json.dumps({"ranks": ranks} | evaluation.summary()))
        saved.with_suffix(".part").replace(saved)
    return json.loads(saved.read_text())


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice([CLASSICAL, *PRESETS]))
def main(models: tuple[str, ...]) -> None:
    rows = []
    for model in models or (CLASSICAL, *PRESETS):
        result = _result(model)
        rows.append([f"`{model}`", *recalls(result["ranks"], CUTS), f"{result['roc']['auc']:.3f}"])
        click.echo(f"{' '.join(rows[-1])}, {result['median_seconds']:.2f} s a probe", err=True)
    click.echo(markdown(["Model", *(f"@{cut}" for cut in CUTS), "ROC area"], rows))


if __name__ == "__main__":
    main()
