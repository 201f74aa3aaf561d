"""`outsole index`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import outsole
from outsole.index_builder.kinds import IMPRESSION, KINDS
from outsole.tables import as_csv, as_table
from outsole.terminal import (
    PATH,
    Command,
    as_json,
    cluster_option,
    format_option,
    note,
    printable,
    progress_bar,
    scale_options,
    version_option,
)

shards_option = click.option("--shards", type=click.IntRange(1), default=1, help="Make at least this many shards.")


def enrolment_options(command: Command) -> Command:
    by_folder = click.option(
        "--by-folder", is_flag=True, help="The pictures in a subfolder are impressions of one reference."
    )
    metadata = click.option("--metadata", type=PATH, metavar="FILE", help="A CSV or xlsx table with a column 'id'.")
    kind = click.option(
        "--kind", type=click.Choice(KINDS), default=IMPRESSION, show_default=True, help="What the pictures show."
    )
    return scale_options(kind(by_folder(metadata(cluster_option(command)))))


#: Each picture whose ruler was read has a scale of its own.
LISTED_SCALES = 5


@click.group("index")
def commands() -> None:
    """Build an index, change it and look after it.

    INDEX is a folder or s3://BUCKET/PREFIX. Every change makes a new version, and the older ones stay searchable.
    """


def _report(report: "outsole.BuildReport", index: str, done: str) -> None:
    for path in report.ignored:
        note(f"Ignored {path}: it is no picture that outsole reads, or its export lies beside it.")
    for name in report.replaced:
        note(f"Replaced {name}")
    for name in report.removed:
        note(f"Removed {name}")
    for name in report.extended:
        note(f"Added to {name}")
    for text in report.detached:
        note(f"Detached {text}")
    for message in report.repeated:
        note(f"Not added again: {message}")
    for name in report.missing:
        note(f"Kept {name}, though its file is gone. Give --delete to remove it.")
    for message in report.unmatched:
        note(f"Unmatched: {message}")
    done += f", {report.resumed} of them in an earlier run" * bool(report.resumed)
    done += f", and corrected the metadata of {len(report.corrected)}" * bool(report.corrected)
    click.echo(printable(f"{done}. References in {index}: {report.references}, at version {report.version}."))
    if report.failures:
        heading = f"Left out {len(report.failures)}. Put each right, then `index sync` the folder or `index add` them."
        raise outsole.InputError("\n".join([heading, *report.failures]))


def _enrol(function: Callable[..., "outsole.BuildReport"], index: str, **options: Any) -> None:
    with progress_bar("Indexing") as progress:
        report = function(index=index, progress=progress, **options)
    scales = [*report.scales][:3] + ["other scales"] * (len(report.scales) > 3)
    _report(report, index, f"Indexed {report.added}" + f" at {' or '.join(scales)}" * bool(scales))


@commands.command()
@click.argument("gallery", type=PATH)
@click.argument("index")
@click.option("--model", default="default", show_default=True, help="One of `outsole model list`.")
@shards_option
@enrolment_options
def build(**options: Any) -> None:
    """Index every picture below GALLERY in the new INDEX. Run again after an interruption, it resumes."""
    _enrol(outsole.build_index, **options)


@commands.command()
@click.argument("index")
@click.argument("paths", type=PATH, nargs=-1, required=True)
@click.option("--replace", is_flag=True, help="Replace references that have the same id.")
@click.option("--skip-existing", is_flag=True, help="Add only the ids that INDEX lacks.")
@click.option("--to", metavar="ID", help="Add the pictures as further impressions of this reference.")
@enrolment_options
def add(replace: bool, skip_existing: bool, **options: Any) -> None:
    """Add pictures, or folders of pictures, to INDEX.

    An id is a picture's path below the folder given, or a single file's name, without the extension.
    """
    if replace + skip_existing + (options["to"] is not None) > 1:
        raise click.UsageError("Give only one of --replace, --skip-existing and --to.")
    _enrol(outsole.add_references, existing="replace" if replace else "skip" if skip_existing else "refuse", **options)


@commands.command()
@click.argument("index")
@click.argument("gallery", type=PATH)
@click.option("--delete", is_flag=True, help="Also remove references from GALLERY whose files are gone.")
@enrolment_options
def sync(**options: Any) -> None:
    """Add the new pictures below GALLERY to INDEX, and replace those whose content has changed."""
    _enrol(outsole.sync_index, **options)


@commands.command()
@click.argument("index")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def remove(index: str, ids: tuple[str, ...]) -> None:
    """Remove references from INDEX. Earlier versions keep them."""
    report = outsole.remove_references(index, ids)
    _report(report, index, f"Removed {len(report.removed)}")


@commands.command()
@click.argument("index")
@click.argument("reference", metavar="ID")
@version_option
@format_option("json")
def impressions(index: str, reference: str, version: int | None, form: str) -> None:
    """List the impressions of a reference, with their sources."""
    (found,) = outsole.list_references(index, reference, version=version)
    rows = [(own.number, own.source, own.kind, own.scale, own.sha256[:12]) for own in found.impressions]
    table = as_table([("number", "source", "kind", "scale", "sha256"), *rows])
    click.echo(as_json({"impressions": list(map(asdict, found.impressions))}) if form == "json" else table)


@commands.command()
@click.argument("index")
@click.argument("reference", metavar="ID")
@click.argument("names", metavar="IMPRESSION...", nargs=-1, required=True)
def detach(index: str, reference: str, names: tuple[str, ...]) -> None:
    """Take impressions from a reference, which then ranks as if it had never had them.

    An IMPRESSION is a number, a file or the start of a SHA-256, as `index impressions` lists them.
    """
    report = outsole.detach_impressions(index, reference, names)
    _report(report, index, f"Detached {len(report.detached)}")


@commands.command()
@click.argument("index")
@click.argument("table", type=PATH)
def metadata(index: str, table: Path) -> None:
    """Set or correct metadata from TABLE, a CSV or xlsx file with a column 'id'.

    Only its columns and rows change, and an empty cell clears a value. `index list --format csv` writes such a table.
    """
    _report(outsole.set_metadata(index, table), index, "Read the table")


@commands.command()
@click.argument("index")
@shards_option
def compact(index: str, shards: int) -> None:
    """Merge the small shards of INDEX and drop removed rows. `index prune` then frees the space."""
    with progress_bar("Compacting") as progress:
        report = outsole.compact_index(index, shards=shards, progress=progress)
    _report(report, index, "Compacted")


@commands.command()
@click.argument("index")
@click.option("--model", help="One of `outsole model list`. By default, this release's form of the present one.")
@cluster_option
def rebuild(index: str, **options: Any) -> None:
    """Encode the pictures that INDEX stores again, with another model."""
    with progress_bar("Encoding") as progress:
        report = outsole.rebuild_index(index, progress=progress, **options)
    _report(report, index, f"Encoded {report.added}")


@commands.command()
@click.argument("index")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Keep the last N versions.")
@click.option("--keep-days", type=click.FloatRange(0), metavar="D", help="Keep those that were current in D days.")
def prune(index: str, keep: int | None, keep_days: float | None) -> None:
    """Drop old versions of INDEX for good, and delete what interrupted commands have left."""
    report = outsole.prune_index(index, keep=keep, keep_days=keep_days)
    click.echo(
        f"Deleted {report.deleted} shards, models and tables. Versions {report.oldest} to {report.version} remain."
    )
    if keep is None and keep_days is None:
        note("No version was dropped. For that, give --keep or --keep-days.")


@commands.command()
@click.argument("index")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def purge(index: str, ids: tuple[str, ...]) -> None:
    """Erase references from every version of INDEX, for good. The history records it."""
    report = outsole.purge_references(index, ids)
    click.echo(printable(f"Erased {', '.join(ids)} from every version. Version {report.version} records it."))


@commands.command()
@click.argument("index")
@click.argument("target")
def copy(index: str, target: str) -> None:
    """Copy INDEX, even while it is in use, to a new TARGET or over an earlier copy of it."""
    with progress_bar("Copying") as progress:
        version = outsole.copy_index(index, target, progress=progress)
    click.echo(printable(f"{target} is a copy of {index} at version {version}."))


@commands.command()
@click.argument("index")
def verify(index: str) -> None:
    """Check every file of every version of INDEX, and name those that are missing or damaged."""
    with progress_bar("Verifying") as progress:
        report = outsole.verify_index(index, progress=progress)
    if report.problems:
        raise outsole.StoreError("\n".join([f"Missing or damaged files: {len(report.problems)}.", *report.problems]))
    click.echo(f"All {report.files} files are intact. Versions checked: {report.versions}.")


@commands.command()
@click.argument("index")
@format_option("json")
def history(index: str, form: str) -> None:
    """List the versions of INDEX, and what each changed."""
    versions = outsole.index_history(index)
    rows = [
        (v.version, v.created, v.references, "pruned" if v.pruned else "kept", v.action, v.detail) for v in versions
    ]
    table = as_table([("version", "created", "references", "state", "action", "detail"), *rows])
    click.echo(as_json({"versions": list(map(asdict, versions))}) if form == "json" else table)


@commands.command("list")
@click.argument("index")
@version_option
@format_option("json", "csv")
def list_references(index: str, version: int | None, form: str) -> None:
    """List the references of INDEX with their metadata. JSON also has each one's impressions and their sources."""
    references = outsole.list_references(index, version=version)
    if form == "json":
        click.echo(as_json({"references": list(map(asdict, references))}))
        return
    columns = list(references[0].metadata) if references else []
    key = "reference" if "id" in map(str.casefold, columns) else "id"
    rows = [[key, *columns], *([reference.id, *reference.metadata.values()] for reference in references)]
    click.echo(as_csv(rows) if form == "csv" else f"{as_table(rows)}\n", nl=False)


@commands.command()
@click.argument("index")
@version_option
@format_option("json")
def info(index: str, version: int | None, form: str) -> None:
    """Say what INDEX holds."""
    facts = asdict(outsole.index_info(index, version=version))
    if form == "json":
        click.echo(as_json(facts))
        return
    facts["columns"] = ", ".join(facts["columns"])
    scales = [f"{number} at {scale}" for scale, number in Counter(facts["scales"]).most_common()]
    facts["scales"] = "; ".join(scales[:LISTED_SCALES]) + f"; {len(scales) - LISTED_SCALES} more" * (
        len(scales) > LISTED_SCALES
    )
    click.echo(as_table([(name.replace("_", " "), value) for name, value in facts.items()]))
