"""Pictures of results: a search's hits, and an evaluation's curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from outsole.engine.arrays import Array
from outsole.engine.geometry import PX_PER_CM
from outsole.evaluation import Evaluation
from outsole.index_builder.images import read_image
from outsole.search import Searcher, SearchResult

FOUND, OCCLUDED = "#00a86b", "#e4572e"


def _show(axes: Axes, picture: Array, title: str, places_cm: Array, found: Array) -> None:
    height, width = np.array(picture.shape) / PX_PER_CM / 2
    axes.imshow(picture, cmap="gray", extent=(-width, width, height, -height))
    y, x = places_cm.T
    axes.scatter(x[found], y[found], s=14, c=FOUND, edgecolors="white", linewidths=0.4, label="part found")
    axes.scatter(x[~found], y[~found], s=10, c=OCCLUDED, marker="x", linewidths=0.8, label="part not found")
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set_axis_off()


def hits_figure(searcher: Searcher, result: SearchResult, count: int = 5) -> Figure:
    """The probe with the first hit's parts on it, beside the first `count` references with theirs."""
    hits = result.hits[:count]
    figure = Figure((2.2 * (len(hits) + 1), 6), layout="constrained")
    first, *others = figure.subplots(1, len(hits) + 1, sharey=True)
    best = hits[0].parts
    _show(
        first,
        read_image(result.probe, result.scale),
        f"probe\n{result.probe.name}",
        best["probe_cm"],
        best["found"],
    )
    for axes, hit in zip(others, hits, strict=True):
        title = f"{hit.rank}. {hit.id}\nscore {hit.score:.1f}" + ", mirrored" * hit.pose.mirrored
        _show(
            axes, searcher.picture(hit.id, version=result.version), title, hit.parts["reference_cm"], hit.parts["found"]
        )
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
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
