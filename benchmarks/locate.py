"""How well the locator outlines prints: in FID-300's photos, with each stage left out, and in generated ones."""

import csv
import time
from collections import defaultdict

import click
import cv2
import numpy as np

from benchmarks.common import FID300, SCALE, markdown
from outsole.engine.arrays import Array
from outsole.engine.masks.cues import cues
from outsole.engine.masks.features import FEATURE_PX, Features
from outsole.engine.masks.hypotheses import raster
from outsole.engine.masks.locator import Locator, Outline
from outsole.engine.masks.merging import Merged, merge, overlaps
from outsole.engine.synth import cases
from outsole.engine.synth.photographs import photograph
from outsole.index_builder.images import read_image
from outsole.index_builder.locator import shipped_locator

SEED = 31


def overlap(first: Array, second: Array) -> float:
    """The IoU of two convex polygons."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    common = cv2.intersectConvexConvex(first, second)[0]
    return common / (cv2.contourArea(first) + cv2.contourArea(second) - common)


def _stages(locator: Locator, features: Features, shape: tuple[int, ...]) -> dict[str, tuple[list[Outline], Array]]:
    """For each variant, its outlines and its confidence in each cell."""
    hypotheses, masks, confidences = locator.hypothesise(features)
    # Unevaluated hypotheses weigh the same. Merging starts from the most typical, and the largest cluster wins.
    even = 1 + 1e-3 * overlaps(masks, masks.mean(0))
    each = zip(masks.astype(np.float32), confidences, np.eye(len(masks)), strict=True)
    variants = {
        "No hypothesis evaluation": [
            own._replace(confidence=float(np.mean(own.shares > 0))) for own in merge(masks, even)
        ],
        "No merging": [Merged(*own) for own in each],
        "Both": list(merge(masks, confidences)),
    }
    results = {}
    for name, merged in variants.items():
        used = [max(merged, key=lambda own: own.confidence)] if name == "No merging" else merged
        cells = np.max([own.mask * own.confidence for own in merged], 0)
        results[name] = locator.outlines(used, hypotheses, features, shape), cells
    return results


def _equal_error(scores: Array, truth: Array) -> float:
    """Recall where it equals precision."""
    return float(truth[np.argsort(-scores, kind="stable")[: truth.sum()]].mean())


def _counts(found: list[int]) -> list[int]:
    return np.bincount(np.minimum(found, 2), minlength=3).tolist()


def _real(locator: Locator) -> str:
    with (FID300 / "photo_boxes.csv").open() as file:
        boxes = {name: np.array(row, float).reshape(4, 2) for name, *row in list(csv.reader(file))[1:]}
    ious, scores = defaultdict(list), defaultdict(list)
    truths, seconds, found, crops, covered, foreign = [], [], [], [], [], []
    for name, box in boxes.items():
        image, crop = (read_image(FID300 / own, SCALE) for own in (name, name.replace("photos", "probes")))
        start = time.process_time()
        survey = locator.survey(image)
        seconds.append(time.process_time() - start)
        found.append(len(survey.outlines))
        inside = cv2.fillConvexPoly(np.zeros_like(image), box.astype(np.int32), (1,)) > 0
        foreign.append((survey.foreign[inside].mean(), survey.foreign[~inside].mean()))
        frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * image.shape[::-1]
        ious["The whole frame"].append(overlap(frame, box))
        features = locator.describer.describe(cues(locator.basis, image))
        truths.append(raster((box - frame[2] / 2) @ [1, 1j], features.printed.shape, FEATURE_PX).ravel() > 127)
        for variant, (outlines, cells) in _stages(locator, features, image.shape).items():
            ious[variant].append(overlap(outlines[0].polygon, box) if outlines else 0)
            scores[variant].append(cells.ravel())
        crops.append(len(outlines := locator.locate(crop)))
        covered.append(cv2.contourArea(outlines[0].polygon) / crop.size if outlines else 0)
    pixels = {name: f"{_equal_error(np.concatenate(own), np.concatenate(truths)):.1%}" for name, own in scores.items()}
    rows = [
        [
            name,
            f"{np.median(own):.3f}",
            f"{np.mean(own):.3f}",
            f"{np.mean(np.array(own) >= 0.5):.1%}",
            pixels.get(name, ""),
        ]
        for name, own in ious.items()
    ]
    within, around = np.transpose(foreign)
    lines = [
        markdown(["Outline", "Median IoU", "Mean IoU", "IoU of 0.5 or more", "Pixels at equal error"], rows),
        f"With no, one and more outlines: photos {_counts(found)}, crops {_counts(crops)}.",
        f"Crops that are outlined whole: {np.mean(np.array(covered) == 1):.1%}.",
        f"Foreign: {within.mean():.1%} of the authors' crop, at most {within.max():.0%}; {around.mean():.0%} outside.",
        f"Median process time for a photo: {np.median(seconds):.3f} s.",
    ]
    return "\n".join(lines)


def _generated(locator: Locator, count: int) -> str:
    treads, rows = [cases.tread(SEED, number) for number in range(40)], []
    for prints in range(3):
        taken = (photograph(np.random.default_rng([SEED, prints, n]), treads, prints) for n in range(count))
        results = [(own.steps, locator.locate(own.image)) for own in taken if len(own.steps) == prints]
        best = [
            max(
                ((overlap(own.polygon, step.outline), own.aspect == step.aspect) for own in outlines),
                default=(0, False),
            )
            for steps, outlines in results
            for step in steps
        ]
        named = [right for iou, right in best if iou >= 0.5]
        shares = [f"{len(named) / len(best):.0%}", f"{np.mean(named):.0%}"] if named else ["", ""]
        rows.append([prints, *_counts([len(outlines) for _, outlines in results]), *shares])
    return markdown(["Prints", "No outline", "One", "More", "Prints found, IoU 0.5", "Of those, aspect right"], rows)


@click.command(help=__doc__)
@click.option("--generated", default=100, show_default=True, help="How many photographs with each number of prints.")
def main(generated: int) -> None:
    click.echo(f"{_real(shipped_locator())}\n\n{_generated(shipped_locator(), generated)}")


if __name__ == "__main__":
    main()
