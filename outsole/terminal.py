"""What the commands share: options, progress bars and the way they fail."""

import atexit
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import outsole
from outsole.case import Case, Decision
from outsole.index_builder.scale import choose_scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Command = Callable[..., None]
PATH = click.Path(path_type=Path, readable=False)


def printable(text: object) -> str:
    """Control characters in a name must not act on the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, default=str)


def note(text: object) -> None:
    click.echo(printable(text), err=True)


def _hurry() -> None:
    """Ray would hold up the exit of a failed command for as long as it takes to give up on a lost head."""
    if (session := sys.modules.get("outsole.cluster.ray_session")) and not session.left.is_set():
        sys.stdout.flush()
        os._exit(1)


class Commands(click.Group):
    """Turns every failure that a user can put right into a message and exit status 1."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (outsole.OutsoleError, OSError) as error:
            atexit.register(_hurry)
            raise click.ClickException(printable(error)) from error


class Numbers(click.ParamType):
    """Numbers with commas between them: as many as `name` has, or any number if that ends in dots."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: str, parameter: click.Parameter | None, context: click.Context | None) -> Any:
        count = self.name.count(",") + 1
        with suppress(ValueError):
            if len(numbers := tuple(map(float, value.split(",")))) == count or self.name.endswith("..."):
                return numbers
        how_many = "" if self.name.endswith("...") else {4: "four ", 5: "five "}[count]
        self.fail(f"it takes {how_many}numbers, {self.name}, not '{printable(value)}'.", parameter, context)


def scale_options(command: Command) -> Command:
    """Adds the ways to give a scale, and passes on `scale`."""

    @click.option("--ppcm", type=float, help="The scale, in pixels for each centimetre of the print.")
    @click.option("--dpi", type=float, help="The scale, in pixels for each inch of the print.")
    @click.option("--ruler", type=Numbers("X1,Y1,X2,Y2,CM"), help="The scale, from two pixels that lie CM apart.")
    @click.option(
        "--scale-point",
        "points",
        type=Numbers("X,Y,U_CM,V_CM"),
        multiple=True,
        help="A pixel, and its place along the two arms of an L-shaped scale. Four also correct perspective.",
    )
    @click.option("--sole-length", type=float, metavar="CM", help="With no scale, assume a whole sole of this length.")
    @functools.wraps(command)
    def with_scale(**options: Any) -> None:
        given = {name: options.pop(name) for name in signature(choose_scale).parameters if name in options}
        command(scale=choose_scale(**given), **options)

    return with_scale


cluster_option = click.option("--cluster", metavar="local|ADDRESS", help="Work on Ray: this machine's, or a head's.")
version_option = click.option("--version", type=click.IntRange(1), metavar="N", help="An earlier version of INDEX.")


def read_conditions(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for column, equals, value in (text.partition("=") for text in texts):
        if not equals:
            raise click.BadParameter(f"'{printable(column)}' is not COLUMN=VALUE.")
        conditions.setdefault(column, []).append(value)
    return conditions


def search_options(command: Command) -> Command:
    for option in (
        cluster_option,
        version_option,
        click.option("--exhaustive", is_flag=True, help="Give every reference the exact match, not just a shortlist."),
        click.option(
            "--mask",
            type=PATH,
            metavar="FILE",
            help="A picture of the probe's size, white where the print is.",
        ),
        click.option("--whole", is_flag=True, help="Search all of the picture, without looking for prints in it."),
        click.option("--upright", is_flag=True, help="The toe is up within about 20 degrees, and not mirrored."),
    ):
        command = option(command)
    return scale_options(command)


def print_options(command: Command) -> Command:
    """What `search` and `explain` take beyond `eval`."""
    for option in (
        click.option("--top", type=click.IntRange(1), default=12, show_default=True, help="How many hits to list."),
        click.option(
            "--where",
            multiple=True,
            callback=read_conditions,
            metavar="COLUMN=VALUE",
            help="Search only references with this metadata, or a blank there. Repeat it for other columns or values.",
        ),
        click.option(
            "--paint-out",
            type=Numbers("WIDTH,X,Y,..."),
            multiple=True,
            help="Ignore a brush stroke of this width through these pixels. Repeat it for more.",
        ),
        click.option(
            "--outline",
            type=Numbers("X,Y,X,Y,..."),
            callback=lambda _, __, numbers: numbers and [numbers[at : at + 2] for at in range(0, len(numbers), 2)],
            help="Search only within the polygon through these pixels.",
        ),
        click.option("--crop", type=Numbers("X1,Y1,X2,Y2"), help="Search only between these two pixels."),
        click.option("--any-scale", is_flag=True, help="The print has no scale: search a wide range of sizes."),
    ):
        command = option(command)
    return search_options(command)


def case_options(command: Command) -> Command:
    """Adds what a report says of its case, and passes on `case`."""

    @click.option("--case", default="", help="The case number, for a report.")
    @click.option("--exhibit", default="", help="The exhibit number, for a report.")
    @click.option("--examiner", default="", help="For a report.")
    @click.option("--notes", default="", help="For a report.")
    @click.option("--keep", multiple=True, metavar="ID", help="Record this candidate as kept.")
    @click.option("--reject", multiple=True, metavar="ID", help="Record this candidate as rejected.")
    @functools.wraps(command)
    def with_case(keep: tuple[str, ...], reject: tuple[str, ...], **options: Any) -> None:
        if both := set(keep) & set(reject):
            raise click.UsageError(f"{printable(min(both))} is both kept and rejected. Choose one.")
        decisions = {name: Decision("kept" if name in keep else "rejected") for name in (*keep, *reject)}
        details = {name: options.pop(name) for name in ("case", "exhibit", "examiner", "notes")}
        command(case=Case(**details, decisions=decisions), **options)

    return with_case


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option("--format", "form", type=click.Choice(("table", *formats)), default="table", show_default=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error; in a log, a line now and then."""
    from tqdm import tqdm

    bars: list[tqdm] = []

    def update(done: int, total: int) -> None:
        if not bars:
            interval_s = 0.1 if sys.stderr.isatty() else 10
            bars.append(tqdm(desc=title, total=total, unit="file", mininterval=interval_s))
        bars[0].total = total
        bars[0].update(done - bars[0].n)

    try:
        yield update
    finally:
        for bar in bars:
            bar.close()


def new_file(*suffixes: str) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """Refuse, before the work starts, a file that could not be saved or would replace another."""

    def check(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"name a {' or '.join(suffixes)} file.")
        if path and path.exists():
            raise click.BadParameter(f"{printable(path)} exists, and nothing is overwritten. Choose a new name.")
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {printable(path.parent)}. Create it first.")
        return path

    return check


PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
check_picture_path = new_file(*PICTURE_SUFFIXES)


def save(figure: "Figure", path: Path) -> None:
    figure.savefig(path, dpi=130)
    note(f"Wrote {path}")
