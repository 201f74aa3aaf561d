"""Two one-core Ray nodes against one, and searches while a node is lost. Needs Linux and two idle cores.

The client, which prepares each probe, runs on the cores of the nodes: first on one, then on both.
"""

import os
import statistics
from pathlib import Path
from threading import Timer

import click
import psutil

import outsole
from benchmarks.common import markdown
from tests import nodes


def _use_cores(cores: list[int]) -> None:
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, cores)


@click.command(help=__doc__)
@click.argument("index", type=click.Path(exists=True, file_okay=False))
@click.argument("probes", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True)
@click.option("--ppcm", default=20.0, show_default=True)
@click.option("--upright", is_flag=True)
def main(index: str, probes: tuple[Path, ...], ppcm: float, upright: bool) -> None:
    nodes.isolate()
    cores = sorted(os.sched_getaffinity(0))[:2]
    nodes.start(nodes.HEAD, cpus=0)
    nodes.start(nodes.SECOND, core=cores[0])
    outsole.cluster_up(index, cluster=nodes.ADDRESS, workers=1, replicas=1)
    with outsole.Searcher(index, cluster=nodes.ADDRESS) as searcher:
        right: dict[Path, object] = {}

        def seconds(probe: Path) -> float:
            result = searcher.search(probe, outsole.Scale(ppcm), upright=upright)
            if right.setdefault(probe, result.hits) != result.hits:
                raise click.ClickException(f"{probe} got other hits than before.")
            return result.seconds

        def warm_times() -> list[float]:
            return [seconds(probe) for probe in (probes[0], *probes)][1:]

        def second_node() -> object:
            node = nodes.start(nodes.THIRD, core=cores[1])
            outsole.cluster_up(index, cluster=nodes.ADDRESS, workers=2, replicas=2)
            nodes.until(nodes.serving)
            return node

        _use_cores(cores[:1])
        one = warm_times()
        _use_cores(cores)
        node, two = second_node(), warm_times()

        def row(title: str, times: list[float]) -> list[str]:
            ratios = [own / usual for own, usual in zip(times, two, strict=False)]
            return [
                title,
                *(f"{value:.2f}" for value in (statistics.median(times), statistics.median(ratios), max(ratios))),
            ]

        rows = [row("One node", one), row("Two nodes", two)]
        for fault in ("killed", "cut off"):
            if fault == "cut off":
                second_node()
                seconds(probes[0])
            loss = Timer(two[0] / 2, lambda f=fault: nodes.kill(node) if f == "killed" else nodes.cut_off(nodes.THIRD))
            loss.start()
            rows.append(row(f"One is {fault} halfway through the search", [seconds(probes[0])]))
            loss.join()
            rows.append(row("The searches after that", [seconds(probe) for probe in probes]))
        click.echo(f"{searcher.references} references, {len(probes)} probes.\n")
    click.echo(markdown(["Nodes", "Median s", "Times that of two nodes: median", "Worst"], rows))


if __name__ == "__main__":
    main()
