"""What the commands share: options, progress bars and the way they fail."""

import atexit
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import outsole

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


def _ruler(text: str) -> "outsole.Scale":
    try:
        x1, y1, x2, y2, length_cm = map(float, text.split(","))
    except ValueError:
        raise click.UsageError(f"--ruler takes five numbers, X1,Y1,X2,Y2,CM, not '{text}'.") from None
    return outsole.Scale.from_ruler(x1, y1, x2, y2, length_cm)


def scale_options(command: Command) -> Command:
    """Adds --ppcm, --dpi and --ruler, and passes on `scale`."""

    @click.option("--ppcm", type=float, help="The scale, in pixels for each centimetre of the print.")
    @click.option("--dpi", type=float, help="The scale, in pixels for each inch of the print.")
    @click.option("--ruler", metavar="X1,Y1,X2,Y2,CM", help="The scale, from two pixels that lie CM apart.")
    @functools.wraps(command)
    def with_scale(ppcm: float | None, dpi: float | None, ruler: str | None, **options: Any) -> None:
        readers: list[tuple[Any, Any]] = [
            (ppcm, outsole.Scale),
            (dpi, outsole.Scale.from_dpi),
            (ruler, _ruler),
        ]
        scales = [read(value) for value, read in readers if value is not None]
        if len(scales) > 1:
            raise click.UsageError("Give only one of --ppcm, --dpi and --ruler.")
        command(scale=scales[0] if scales else None, **options)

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
        click.option("--upright", is_flag=True, help="The toe is up within about 20 degrees, and not mirrored."),
    ):
        command = option(command)
    return scale_options(command)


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


def check_picture_path(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Refuse, before the work starts, a picture that could not be saved or would replace a file."""
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.BadParameter("name a .png, .svg or .pdf file.")
    if path and path.exists():
        raise click.BadParameter(f"{printable(path)} exists, and nothing is overwritten. Choose a new name.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {printable(path.parent)}. Create it first.")
    return path


def save(figure: "Figure", path: Path) -> None:
    figure.savefig(path, dpi=130)
    note(f"Wrote {path}")
