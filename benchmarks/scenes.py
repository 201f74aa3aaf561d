"""Scene to scene: each FID-300 crop against the other 149, upright. Mates are prints with the same reference."""

import tempfile
from math import comb
from pathlib import Path

import numpy as np

import outsole
from benchmarks.common import FID300, SCALE, fid300_labels, markdown, with_interval

CUTS = (1, 5, 30)


def main() -> None:
    labels = {probe.stem: reference for probe, reference in fid300_labels()}
    ranks, chances, flagged, false = [], [], [], []
    with tempfile.TemporaryDirectory() as folder:
        outsole.build_index(FID300 / "probes", index := Path(folder, "index"), SCALE, kind="scene")
        with outsole.Searcher(index) as searcher:
            for name, reference in labels.items():
                others = [other for other in labels if other != name]
                if not (mates := {other for other in others if labels[other] == reference}):
                    continue
                result = searcher.search_pixels(searcher.picture(name), among=others, upright=True)
                ranks.append(min(map(result.ranking.rank, mates)))
                chances.append([1 - comb(len(others) - len(mates), cut) / comb(len(others), cut) for cut in CUTS])
                strong = {hit.id for hit in result.hits if hit.strong}
                flagged.append(bool(strong & mates))
                false.append(bool(strong - mates))
    rows = [
        ["outsole", *(with_interval([rank <= cut for rank in ranks]) for cut in CUTS)],
        ["chance", *(f"{100 * share:.1f}" for share in np.mean(chances, 0))],
    ]
    print(markdown([f"{len(ranks)} prints with a mate", *(f"@{cut}" for cut in CUTS)], rows))
    print(f"A mate is a strong candidate for {with_interval(flagged)}, and another print for {with_interval(false)}.")


if __name__ == "__main__":
    main()
