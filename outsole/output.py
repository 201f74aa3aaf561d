"""Results as tables, JSON and CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from outsole.evaluation import Evaluation
from outsole.search import Hit, SearchResult
from outsole.terminal import as_json, printable

HIT_COLUMNS = (
    "rank",
    "id",
    "score",
    "mirrored",
    "size",
    "angle_deg",
    "down_cm",
    "right_cm",
    "parts_found",
    "parts",
)


def _table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _hit(hit: Hit) -> dict[str, Any]:
    parts = {"parts_found": int(hit.parts["found"].sum()), "parts": len(hit.parts)}
    return {"rank": hit.rank, "id": hit.id, "score": hit.score, **asdict(hit.pose), **parts}


def search_table(result: SearchResult) -> str:
    rows = [
        (
            hit.rank,
            hit.id,
            f"{hit.score:.1f}",
            f"{round(hit.pose.angle_deg):+d}",
            f"{hit.pose.size:.2f}",
            "yes" if hit.pose.mirrored else "no",
            f"{hit.parts['found'].sum()} of {len(hit.parts)}",
        )
        for hit in result.hits
    ]
    title = f"{printable(result.probe)} at {result.scale}: {result.references} references in {result.seconds:.2f} s"
    return f"{title}\n{_table([('rank', 'id', 'score', 'angle', 'size', 'mirrored', 'parts found'), *rows])}\n"


def search_json(results: Iterable[SearchResult], errors: Sequence[str]) -> str:
    entries = [
        {
            "probe": result.probe,
            "scale": asdict(result.scale),
            "references": result.references,
            "seconds": result.seconds,
            "hits": [_hit(hit) for hit in result.hits],
        }
        for result in results
    ]
    return as_json({"results": entries, "errors": errors})


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def search_csv(results: Iterable[SearchResult]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["probe", *HIT_COLUMNS, "ppcm", "scale_source"])
    for result in results:
        for hit in map(_hit, result.hits):
            row = [
                str(result.probe),
                *(hit[column] for column in HIT_COLUMNS),
                result.scale.ppcm,
                result.scale.source,
            ]
            writer.writerow(map(_inert, row))
    return text.getvalue()


def evaluation_json(evaluation: Evaluation) -> str:
    context = {"references": evaluation.references, "scale": asdict(evaluation.scale)}
    return as_json(context | evaluation.summary() | {"probes": [asdict(outcome) for outcome in evaluation.outcomes]})


def evaluation_table(evaluation: Evaluation) -> str:
    summary = evaluation.summary()
    rows = [(f"CMC @{rank}", f"{100 * share:.1f}%") for rank, share in summary["cmc"].items()]
    if roc := summary["roc"]:
        rows.append(("ROC area", f"{roc['auc']:.4f}"))
        rates = roc["true_rate_at_false_rate"].items()
        rows += [(f"ROC true positives at {100 * false:g}% false", f"{100 * true:.1f}%") for false, true in rates]
    rows.append(("Median search", f"{summary['median_seconds']:.2f} s"))
    title = f"{len(evaluation.outcomes)} probes at {evaluation.scale} against {evaluation.references} references"
    return f"{title}\n{_table(rows)}"
