"""Pictures of results: a search's hits, and an evaluation's curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from outsole.comparison import FOUND, NOT_FOUND, Comparison, overlay
from outsole.engine.arrays import Array
from outsole.engine.geometry import PX_PER_CM
from outsole.evaluation import Evaluation
from outsole.output import CANDIDATES, matched
from outsole.results import SearchResult
from outsole.search import Searcher


def _show(axes: Axes, picture: Array, title: str, places_cm: Array, found: Array) -> None:
    height, width = np.array(picture.shape[:2]) / PX_PER_CM / 2
    axes.imshow(picture, cmap="gray", extent=(-width, width, height, -height))
    y, x = places_cm.T
    axes.scatter(x[found], y[found], s=14, c=FOUND, edgecolors="white", linewidths=0.4, label="part found")
    axes.scatter(x[~found], y[~found], s=10, c=NOT_FOUND, marker="x", linewidths=0.8, label="part not found")
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set_axis_off()


def hits_figure(searcher: Searcher, result: SearchResult, count: int = 5) -> Figure:
    """The probe with the first hit's parts on it, beside the first `count` references with theirs."""
    hits = result.hits[:count]
    figure = Figure((2.2 * (len(hits) + 1), 6), layout="constrained")
    first, *others = figure.subplots(1, len(hits) + 1, sharey=True)
    best = hits[0].parts
    _show(first, result.seen.picture, f"probe\n{result.probe.name}", best["probe_cm"], best["found"])
    for axes, hit in zip(others, hits, strict=True):
        title = f"{hit.rank}. {hit.id}\nscore {hit.score:.1f}" + ", mirrored" * hit.pose.mirrored
        title += f"\nimpression {matched(hit)}" * (hit.impressions > 1)
        picture = searcher.picture(hit.id, hit.impression, version=result.version)
        _show(axes, picture, title, hit.parts["reference_cm"], hit.parts["found"])
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def comparison_figure(comparison: Comparison) -> Figure:
    height, width = comparison.probe.shape
    figure = Figure((13, min(3.2 * height / width, 9) + 2.2), layout="constrained")
    figure.suptitle(comparison.title, parse_math=False)
    panels = figure.subplots(1, 4)
    places_cm, found = (comparison.places - [height / 2, width / 2]) / PX_PER_CM, comparison.hit.parts["found"]
    _show(panels[0], comparison.probe, "Print", places_cm[:0], found[:0])
    _show(panels[1], comparison.reference, "Reference, aligned", places_cm[:0], found[:0])
    overlays = (("Rigid overlay", comparison.reference), ("Deformed fit: parts have moved", comparison.deformed))
    for axes, (title, reference) in zip(panels[2:], overlays, strict=True):
        _show(axes, overlay(comparison.probe, reference), title, places_cm, found)
    for (y, x), mark in zip(places_cm.tolist(), comparison.marks(), strict=True):
        if mark:
            panels[3].annotate(mark, (x, y), (2, 1), textcoords="offset points", fontsize=6, weight="bold")
    left, bottom = 0.5 - width / PX_PER_CM / 2, height / PX_PER_CM / 2 - 0.5
    panels[0].plot(
        [left, left + 1],
        [bottom] * 2,
        color="#ffb300",
        linewidth=4,
        solid_capstyle="butt",
        label="the bar on the print is 1 cm",
    )
    handles = [*panels[2].get_legend_handles_labels()[0], *panels[0].lines]
    figure.legend(handles=handles, loc="outside upper right", fontsize=8, frameon=False)
    figure.supxlabel("\n".join([*comparison.statements, CANDIDATES]), fontsize=9, parse_math=False, wrap=True)
    return figure


def curves_figure(evaluation: Evaluation) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    figure.suptitle(f"{len(evaluation.outcomes)} probes against {evaluation.references} references")
    cmc, roc = figure.subplots(1, 2)
    ranks = sorted({1, evaluation.references, *(outcome.rank for outcome in evaluation.outcomes)})
    cmc.step(ranks, [100 * evaluation.recall(rank) for rank in ranks], where="post")
    cmc.set(title="CMC", xlabel="rank", ylabel="probes found at this rank or better (%)")
    if rates := evaluation.roc():
        roc.plot(rates[0], 100 * rates[1])
    roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate (%)")
    for axes in (cmc, roc):
        axes.set(xscale="log", ylim=(0, 101))
        axes.grid(alpha=0.3)
    return figure
