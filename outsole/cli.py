"""The command line. Commands import what they need, so that each pays only for its own start."""

import atexit
import gc
import io
import sys
from itertools import count
from pathlib import Path
from typing import Any

import click

import outsole
from outsole import cluster_commands, index_commands, server_commands
from outsole.case import Case
from outsole.index_builder.scale import AnyScale, GivenScale, Scale
from outsole.terminal import (
    PATH,
    PICTURE_SUFFIXES,
    Commands,
    case_options,
    check_picture_path,
    format_option,
    new_file,
    note,
    print_options,
    printable,
    progress_bar,
    save,
    scale_options,
    search_options,
)

DEMO_REFERENCES, DEMO_PROBES = 200, 12


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="outsole")
def main() -> None:
    """Search a gallery of reference soles with a shoe print from a scene."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


main.add_command(index_commands.commands)
main.add_command(cluster_commands.commands)
main.add_command(server_commands.serve)
main.add_command(server_commands.user_commands)


@main.command()
@click.argument("folder", type=PATH, required=False)
def demo(folder: Path | None) -> None:
    """Generate a gallery, index it, search it and draw the hits.

    Everything goes into FOLDER, by default a new one named outsole-demo.
    """
    from outsole import output, pictures

    names = (Path(f"outsole-demo-{n}" if n > 1 else "outsole-demo") for n in count(1))
    folder = folder or next(name for name in names if not name.exists())
    scale = Scale(20, "generated")
    with progress_bar("Generating") as progress:
        outsole.synthesise(folder, DEMO_REFERENCES, DEMO_PROBES, progress=progress)
    with progress_bar("Indexing") as progress:
        outsole.build_index(folder / "references", folder / "index", scale, progress=progress)
    note("Searching. The first search after an install also compiles the kernels.")
    with outsole.Searcher(folder / "index") as searcher:
        with progress_bar("Searching") as progress:
            evaluation = outsole.evaluate(searcher, folder / "labels.csv", scale, upright=True, progress=progress)
        shown = evaluation.outcomes[0]
        result = searcher.search(shown.probe, scale, top=5)
        click.echo(f"{output.evaluation_table(evaluation)}\n\n{output.search_table(result)}")
        click.echo(f"That print was made by {shown.reference}.")
        save(pictures.hits_figure(searcher, result), folder / "hits.png")


@main.command()
@click.argument("folder", type=PATH)
@click.option("--references", type=click.IntRange(1), required=True, help="How many soles.")
@click.option("--probes", type=click.IntRange(0), default=0, show_default=True, help="How many scene prints of them.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def synth(folder: Path, references: int, probes: int, seed: int) -> None:
    """Generate references, probes and labels.csv, at 20 px/cm."""
    with progress_bar("Generating") as progress:
        outsole.synthesise(folder, references, probes, seed=seed, progress=progress)
    click.echo(f"Wrote {references} references and {probes} probes at 20 px/cm to {folder}.")


@main.command()
@click.argument("index")
@click.argument("probes", type=PATH, nargs=-1, required=True)
@print_options
@click.option("--scales", type=PATH, metavar="TABLE", help="Each probe's own scale: columns probe, and ppcm or dpi.")
@click.option("--at-once", type=click.IntRange(1), default=1, help="Overlap this many searches, for throughput.")
@format_option("json", "csv")
@click.option("--picture", type=PATH, callback=check_picture_path, metavar="FILE", help="Draw one probe's first hits.")
@click.option("--report", type=PATH, callback=new_file(".html"), metavar="FILE", help="Write one probe's report.")
@case_options
def search(
    index: str,
    probes: tuple[Path, ...],
    scale: GivenScale | AnyScale,
    scales: Path | None,
    cluster: str | None,
    version: int | None,
    form: str,
    picture: Path | None,
    report: Path | None,
    case: Case,
    **options: Any,
) -> None:
    """List the references in INDEX that best match each of PROBES.

    Any angle, mirror images, either polarity and other shoe sizes are tried.
    """
    if (picture or report) and len(probes) > 1:
        raise click.UsageError("--picture and --report are of one probe. Give only that one.")
    from outsole import labels, output

    results, errors = [], []
    with outsole.Searcher(index, cluster=cluster, version=version) as searcher:
        for result in searcher.search_many(
            probes, scale, scales=labels.read_scales(scales) if scales else None, **options
        ):
            if isinstance(result, outsole.InputError):
                errors.append(str(result))
                continue
            results.append(result)
            if form == "table":
                click.echo(output.search_table(results[-1]))
        if form == "json":
            click.echo(output.search_json(results, errors))
        elif form == "csv":
            click.echo(output.search_csv(results), nl=False)
        if errors:
            raise outsole.InputError("\n".join(errors))
        if picture:
            from outsole import pictures

            save(pictures.hits_figure(searcher, results[0]), picture)
        if report:
            _write(outsole.report(searcher, results[0], case), report)


def _write(html: str, path: Path) -> None:
    with path.open("x", encoding="utf-8", errors="backslashreplace") as file:
        file.write(html)
    note(f"Wrote {path}")


@main.command()
@click.argument("index")
@click.argument("probe", type=PATH)
@click.argument("reference", metavar="ID")
@print_options
@click.option(
    "--out",
    type=PATH,
    callback=new_file(*PICTURE_SUFFIXES, ".html"),
    required=True,
    metavar="FILE",
    help="A picture (.png, .svg or .pdf), or a report (.html).",
)
@case_options
def explain(
    index: str,
    probe: Path,
    reference: str,
    scale: GivenScale | AnyScale,
    cluster: str | None,
    version: int | None,
    out: Path,
    case: Case,
    **options: Any,
) -> None:
    """Compare PROBE with the reference ID, whatever its rank: side by side and overlaid, with the parts found."""
    with outsole.Searcher(index, cluster=cluster, version=version) as searcher:
        searcher.snapshot().place(reference)
        result = searcher.search(probe, scale, **options)
        comparison = outsole.explain(searcher, result, reference)
        click.echo(printable("\n".join([comparison.title, *comparison.statements])))
        if out.suffix.lower() == ".html":
            _write(outsole.report(searcher, result, case, references=[reference]), out)
        else:
            from outsole import pictures

            save(pictures.comparison_figure(comparison), out)


@main.command()
@click.argument("photos", type=PATH, nargs=-1, required=True)
@scale_options
@format_option("json")
@click.option("--picture", type=PATH, callback=check_picture_path, metavar="FILE", help="Draw one photo's outlines.")
def locate(photos: tuple[Path, ...], scale: GivenScale, form: str, picture: Path | None) -> None:
    """Outline each shoe print in each of PHOTOS, the most confident first."""
    if picture and len(photos) > 1:
        raise click.UsageError("--picture is of one photo. Give only that one.")
    from outsole import locating

    results, errors = [], []
    for photo in photos:
        try:
            results.append(locating.locate(photo, scale))
        except outsole.InputError as error:
            errors.append(str(error))
            continue
        if form == "table":
            click.echo(locating.location_table(results[-1]))
    if form == "json":
        click.echo(locating.locations_json(results, errors))
    if errors:
        raise outsole.InputError("\n".join(errors))
    if picture:
        save(locating.location_figure(results[0]), picture)


@main.command("eval")
@click.argument("index")
@click.argument("labels", type=PATH)
@search_options
@format_option("json")
@click.option("--plot", type=PATH, callback=check_picture_path, metavar="FILE", help="Draw the CMC and ROC curves.")
def evaluate(
    index: str,
    labels: Path,
    scale: GivenScale,
    cluster: str | None,
    version: int | None,
    form: str,
    plot: Path | None,
    **options: Any,
) -> None:
    """Measure INDEX on probes with known references.

    LABELS is a CSV file with the columns probe (a path, relative to the file) and reference (an id),
    and perhaps ppcm or dpi.
    """
    from outsole import output

    with outsole.Searcher(index, cluster=cluster, version=version) as searcher, progress_bar("Searching") as progress:
        evaluation = outsole.evaluate(searcher, labels, scale, progress=progress, **options)
    click.echo(output.evaluation_json(evaluation) if form == "json" else output.evaluation_table(evaluation))
    if plot:
        from outsole import pictures

        save(pictures.curves_figure(evaluation), plot)


@main.group("model")
def model_commands() -> None:
    """List the models, and draw one."""


@model_commands.command("list")
def list_models() -> None:
    """Name every model that `index build --model` takes."""
    from outsole.engine.thesis.presets import PRESETS

    click.echo("\n".join(["default", *PRESETS]))


@model_commands.command()
@click.argument("index")
@click.argument("name", metavar="ID")
@click.option("--out", type=PATH, callback=check_picture_path, required=True, metavar="FILE")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the samples.")
def show(index: str, name: str, out: Path, seed: int) -> None:
    """Draw the model of reference ID: its reconstruction, its dictionary and samples from it."""
    from outsole.model_picture import model_figure

    save(model_figure(index, name, seed), out)


def run() -> None:
    """The program. Collecting garbage among numba's many objects, as they load and at exit, would delay a search."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()
