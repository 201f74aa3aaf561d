"""`outsole serve` and `outsole user`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from outsole.tables import as_csv, as_table
from outsole.terminal import PATH, cluster_option, note, printable

if TYPE_CHECKING:
    from outsole.server.users import Users

data_option = click.option(
    "--data",
    type=PATH,
    envvar="OUTSOLE_DATA",
    default=lambda: click.get_app_dir("outsole"),
    metavar="FOLDER",
    help="Where saved prints, users and the log are kept.  [default: outsole, in your settings folder]",
)


def _named(indexes: tuple[str, ...]) -> dict[str, str]:
    named: dict[str, str] = {}
    for given in indexes:
        name, equals, index = given.partition("=")
        if not (equals and name) or "/" in name or Path(given).exists():
            name, index = Path(given).resolve().name, given
        if name in named:
            raise click.UsageError(f"Two galleries would be called '{printable(name)}'. Give one as NAME=INDEX.")
        named[name] = index
    return named


@click.command()
@click.argument("indexes", metavar="[[NAME=]INDEX]...", nargs=-1)
@data_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, TLS and users are required.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--tls-cert", "certificate", type=PATH, metavar="FILE", help="The certificate chain, as PEM.")
@click.option("--tls-key", "key", type=PATH, metavar="FILE", help="Its private key, as PEM.")
@click.option(
    "--max-upload", "max_upload_mb", type=click.FloatRange(0.01, 990), default=600, show_default=True, metavar="MB"
)
@cluster_option
def serve(indexes: tuple[str, ...], data: Path, **options: Any) -> None:
    """Serve the examiner's page and the HTTP API, with each INDEX as a gallery."""
    from outsole.server.app import listening

    if options["key"] and not options["certificate"]:
        raise click.UsageError("--tls-key needs --tls-cert.")
    with listening(_named(indexes), data, **options) as server, suppress(KeyboardInterrupt):
        click.echo(f"Open {server.url}")
        note(f"Saved work is kept in {data}. Stop the server with Ctrl+C.")
        server.run()


@click.group("user")
def user_commands() -> None:
    """Name the users of `outsole serve`. Once there is one, everyone must sign in."""


def _users(data: Path) -> "Users":
    from outsole.server.database import Database
    from outsole.server.users import Users

    return Users(Database(data))


@user_commands.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(("searcher", "curator")),
    required=True,
    help="A curator may also add references, close prints and read the log.",
)
@data_option
def add(name: str, role: str, data: Path) -> None:
    """Add the user NAME, or give them a new password and role. It asks for the password."""
    from outsole.server.users import User

    _users(data).put(User(name, role), click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    click.echo(f"{name} is a {role}.")


@user_commands.command()
@click.argument("name")
@data_option
def remove(name: str, data: Path) -> None:
    """Remove the user NAME, at once. The log keeps what they did."""
    _users(data).remove(name)
    click.echo(f"Removed {name}.")


@user_commands.command("list")
@data_option
def list_users(data: Path) -> None:
    """List the users with their roles."""
    click.echo(as_table([("name", "role"), *_users(data).listed()]))


@user_commands.command()
@data_option
def log(data: Path) -> None:
    """Write, as CSV, who searched, changed or exported what."""
    rows = [(row["time"], row["user"], row["action"], json.dumps(row["detail"])) for row in _users(data).log()]
    click.echo(as_csv([("time", "user", "action", "detail"), *reversed(rows)]), nl=False)
