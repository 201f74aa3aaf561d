"""Results as tables, JSON and CSV."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from outsole.evaluation import Evaluation
from outsole.results import Hit, SearchResult
from outsole.tables import as_csv, as_table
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
UNKNOWN = "?"
CANDIDATES = "This is a list of candidates, not an identification."


def _hit(hit: Hit) -> dict[str, Any]:
    parts = {"parts_found": int(hit.parts["found"].sum()), "parts": len(hit.parts)}
    facts = {"by_chance": hit.by_chance, "strong": hit.strong, "metadata": hit.metadata, "unknown": hit.unknown}
    looks = {"impression": hit.impression, "impressions": hit.impressions, "appearances": hit.appearances}
    return {"rank": hit.rank, "id": hit.id, "score": hit.score, **asdict(hit.pose), **parts, **facts, **looks}


def _columns(results: Sequence[SearchResult]) -> list[str]:
    return list(dict.fromkeys(column for result in results for column in result.hits[0].metadata))


def _headed(ours: list[str], columns: list[str]) -> list[str]:
    """A shoe's size must not pass for the pose's."""
    return [*ours, *(f"{column} (metadata)" if column.casefold() in ours else column for column in columns)]


def verdict(result: SearchResult) -> list[str]:
    """What a reader must know of the list, in sentences."""
    lines = [f"Sizes from {result.sizes[0]:.2f} to {result.sizes[1]:.2f} times each reference's were searched."]
    if result.settings.any_scale:
        lines.append("The print's scale is unknown. Its sizes only compare the hits with each other.")
    if count := len(result.prints):
        found = f"{count} prints were found. Each was" if count > 1 else "One print was found. It was"
        lines.append(f"{found} searched within its outline, and so was all the ground. A reference's best fit counts.")
    if result.hits[0].by_chance is not None:
        lines.append("By chance: how many unrelated references would be expected to score as well.")
        if not result.hits[0].strong:
            lines.append("There is no strong candidate. That excludes no sole, listed or not.")
    return [*lines, "The score only ranks candidates. It is not the weight of evidence for an identification."]


def by_chance(hit: Hit) -> str:
    return "" if hit.by_chance is None else f"{float(f'{hit.by_chance:.2g}'):g}{' strong' * hit.strong}"


def appearances(hit: Hit) -> str:
    return ", ".join(f"{name}: {count}" for name, count in hit.appearances.items())


def matched(hit: Hit) -> str:
    """Which impression, and which others lent it parts."""
    others = sorted(hit.appearances.keys() - {str(hit.impression)}, key=lambda name: (len(name), name))
    return f"{hit.impression} of {hit.impressions}" + f", with {', '.join(others)}" * bool(others)


def corners(outline: Iterable[Sequence[float]]) -> str:
    """As `--outline` takes them."""
    return ",".join(f"{x:.10g},{y:.10g}" for x, y in outline)


def _hits_table(hits: Sequence[Hit]) -> str:
    several = any(hit.impressions > 1 for hit in hits)
    rows = [
        (
            hit.rank,
            hit.id,
            f"{hit.score:.1f}",
            by_chance(hit),
            f"{round(hit.pose.angle_deg):+d}",
            f"{hit.pose.size:.2f}",
            "yes" if hit.pose.mirrored else "no",
            f"{hit.parts['found'].sum()} of {len(hit.parts)}",
            *[matched(hit)] * several,
            *(UNKNOWN if column in hit.unknown else value for column, value in hit.metadata.items()),
        )
        for hit in hits
    ]
    header = _headed(
        ["rank", "id", "score", "by chance", "angle", "size", "mirrored", "parts found", *["impression"] * several],
        list(hits[0].metadata),
    )
    return as_table([header, *rows])


def search_table(result: SearchResult) -> str:
    where = " and ".join(f"{column} is {' or '.join(values)}" for column, values in result.where.items())
    lines = [
        printable(
            f"{result.probe} at {result.scale}: searched {result.searched} of {result.references} references "
            f"of version {result.version}{f', where {where},' * bool(where)} in {result.seconds:.2f} s"
        ),
        _hits_table(result.hits),
    ]
    for number, own in enumerate(result.prints if len(result.prints) > 1 else (), 1):
        lines += [f"Print {number} alone ({own.aspect}): --outline {corners(own.outline)}", _hits_table(own.hits)]
    lines += verdict(result)
    if any(hit.unknown for hit in result.hits):
        lines.append(f"{UNKNOWN} marks a blank in a filtered column: that reference was not ruled out.")
    if result.purged:
        lines.append(f"References that have been purged from this version since it was published: {result.purged}.")
    return "\n".join([*lines, ""])


def result_fields(result: SearchResult) -> dict[str, Any]:
    return {
        "probe": str(result.probe),
        "scale": asdict(result.scale),
        **{name: getattr(result, name) for name in ("version", "references", "searched", "purged", "where", "sizes")},
        "seconds": result.seconds,
        "hits": [_hit(hit) for hit in result.hits],
        "prints": [vars(own) | {"hits": [_hit(hit) for hit in own.hits]} for own in result.prints],
    }


def search_json(results: Iterable[SearchResult], errors: Sequence[str]) -> str:
    return as_json({"results": list(map(result_fields, results)), "errors": errors})


def search_csv(results: Sequence[SearchResult]) -> str:
    columns = _columns(results)
    header = ["probe", *HIT_COLUMNS, "ppcm", "scale_source", "version", "searched", "references", "unknown"]
    header += ["by_chance", "strong", "smallest_size", "largest_size", "impression", "impressions", "appearances"]
    rows = [
        [
            str(result.probe),
            *map(_hit(hit).get, HIT_COLUMNS),
            *(result.scale.ppcm, result.scale.source, result.version, result.searched, result.references),
            ", ".join(hit.unknown),
            *(hit.by_chance, hit.strong, *result.sizes, hit.impression, hit.impressions, appearances(hit)),
            *(hit.metadata.get(column, "") for column in columns),
        ]
        for result in results
        for hit in result.hits
    ]
    return as_csv([_headed(header, columns), *rows])


def evaluation_json(evaluation: Evaluation) -> str:
    context = {
        "version": evaluation.version,
        "references": evaluation.references,
        "scale": evaluation.scale and asdict(evaluation.scale),
    }
    return as_json(context | evaluation.summary() | {"probes": [asdict(outcome) for outcome in evaluation.outcomes]})


def evaluation_table(evaluation: Evaluation) -> str:
    summary = evaluation.summary()
    rows = [(f"CMC @{rank}", f"{100 * share:.1f}%") for rank, share in summary["cmc"].items()]
    if roc := summary["roc"]:
        rows.append(("ROC area", f"{roc['auc']:.4f}"))
        rates = roc["true_rate_at_false_rate"].items()
        rows += [(f"ROC true positives at {100 * false:g}% false", f"{100 * true:.1f}%") for false, true in rates]
    rows.append(("Median search", f"{summary['median_seconds']:.2f} s"))
    title = f"{len(evaluation.outcomes)} probes at {evaluation.scale or 'several scales'}"
    title += f" against {evaluation.references} references of version {evaluation.version}"
    return f"{title}\n{as_table(rows)}"
