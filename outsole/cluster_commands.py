"""`outsole cluster`."""

from dataclasses import asdict, replace
from typing import Any

import click

import outsole
from outsole.cluster.settings import ClusterStatus, Settings
from outsole.tables import as_table
from outsole.terminal import as_json, format_option, printable

COUNT = click.IntRange(1)
where_option = click.option(
    "--cluster", metavar="local|ADDRESS", default="local", help="This machine (the default), or a Ray head's HOST:PORT."
)


@click.group("cluster")
def commands() -> None:
    """Keep indexes warm on Ray, for many clients."""


def _show(status: ClusterStatus, form: str) -> None:
    if form == "json":
        click.echo(as_json(asdict(replace(status, problems=())) | {"problems": status.problems}))
        return
    settings = status.settings
    indexes = [(own.location, own.version, own.references, own.shards, own.copies) for own in status.indexes]
    workers = [
        (w.name, w.state, w.host or "", w.pid or "", len(w.shards), w.memory_bytes // 10**6, w.cache_bytes // 10**6)
        for w in status.workers
    ]
    facts = [
        ("search with", f"--cluster {status.address}"),
        ("asked for", f"--workers {settings.workers} --replicas {settings.replicas}"),
        ("searches", f"{status.searches} under way, of at most {settings.max_searches}"),
        ("metrics", status.metrics_url or "off"),
    ]
    tables: tuple[Any, ...] = (
        facts,
        [("index", "version", "references", "shards", "copies"), *indexes],
        [("worker", "state", "host", "pid", "shards", "memory MB", "cache MB"), *workers],
    )
    click.echo("\n\n".join(map(as_table, tables)))


@commands.command()
@click.argument("index")
@where_option
@click.option("--workers", type=COUNT, help="How many actors hold shards.  [default: one for each node, at least 2]")
@click.option("--replicas", type=COUNT, help=f"How many of them hold each shard.  [default: {Settings.replicas}]")
@click.option("--cpus", type=click.FloatRange(0), help="What each new worker reserves.  [default: 1; locally 0]")
@click.option(
    "--memory", "memory_mb", type=click.FloatRange(0, min_open=True), metavar="MB", help="Each worker's limit."
)
@click.option(
    "--cache",
    "cache_mb",
    type=click.FloatRange(0),
    metavar="MB",
    help=f"Of each worker's disk, for an index on S3.  [default: {Settings.cache_mb}]",
)
@click.option("--max-searches", type=COUNT, help=f"At once; more are refused.  [default: {Settings.max_searches}]")
@click.option("--metrics", metavar="HOST:PORT", help=f"For Prometheus; '' for none.  [default: {Settings.metrics}]")
@format_option("json")
def up(form: str, **options: Any) -> None:
    """Serve INDEX, and wait until it is warm.

    Run it again to add an index, or to resize the cluster while it serves. Options that you leave out stay as they are.
    """
    _show(outsole.cluster_up(**options), form)


@commands.command()
@where_option
@format_option("json")
def status(cluster: str, form: str) -> None:
    """Show the indexes and the workers. It fails if the cluster has a problem, and names it."""
    now = outsole.cluster_status(cluster=cluster)
    _show(now, form)
    if now.problems:
        raise outsole.ClusterError("\n".join(map(str, now.problems)))


@commands.command()
@click.argument("index", required=False)
@where_option
def down(index: str | None, cluster: str) -> None:
    """Stop serving INDEX, or everything. A Ray cluster that outsole did not start keeps running."""
    stopped = outsole.cluster_down(index, cluster=cluster)
    click.echo(printable(f"Stopped serving {index or 'everything'}.") if stopped else "Nothing was running.")
