"""`julei users`: the accounts of a running server, through its API."""

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from julei.cli.common import exit_with, load_settings
from julei.cli.output import local_time, print_table, reported_errors

users = typer.Typer(
    no_args_is_help=True,
    help="Manage users and their tokens. On the server, its data directory is all that this needs; "
    "elsewhere, JULEI_URL and JULEI_TOKEN, or `julei login`.",
)

Name = Annotated[str, typer.Argument(help="The user's name.")]
DataDir = Annotated[Path | None, typer.Option(help="Act as admin on the server that runs on this directory.")]


def register(app: typer.Typer) -> None:
    app.add_typer(users, name="users")


@users.command("list")
def list_users(data_dir: DataDir = None) -> None:
    """List the users, with the disk that they use and their own limits."""
    from pydantic import ByteSize

    rows = [
        [
            user["name"],
            "admin" if user["is_admin"] else "user",
            "disabled" if user["disabled"] else "enabled",
            ByteSize(user["used_disk_bytes"]).human_readable(True, " "),
            ByteSize(size).human_readable(True, " ") if (size := user["max_disk_bytes"]) else "default",
            str(user["max_jobs"] or "default"),
            local_time(user["created_at"]),
        ]
        for user in _call(data_dir, "GET")["items"]
    ]
    print_table(["name", "role", "state", "disk", "max disk", "max jobs", "added"], rows)


@users.command()
def add(
    name: Name,
    admin: Annotated[bool, typer.Option("--admin", help="Let them manage users too.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Add a user, and print their first token."""
    _print_token(name, _call(data_dir, "POST", json={"name": name, "is_admin": admin}))


@users.command("set")
def change(
    name: Name,
    admin: Annotated[bool | None, typer.Option(help="Whether they may manage users.")] = None,
    max_disk: Annotated[str | None, typer.Option(help="A size such as 50GB, or `default`.")] = None,
    max_jobs: Annotated[str | None, typer.Option(help="Unfinished jobs at a time, or `default`.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Make a user an admin, or give them limits of their own."""
    from pydantic import ByteSize, TypeAdapter

    fields: dict[str, Any] = {} if admin is None else {"is_admin": admin}
    for field, text, kind in (("max_disk_bytes", max_disk, ByteSize), ("max_jobs", max_jobs, int)):
        if text is not None:
            try:
                fields[field] = None if text == "default" else TypeAdapter(kind).validate_python(text)
            except (ValueError, OverflowError):
                exit_with(f"{text!r} is not a limit. Write --max-disk 50GB, --max-jobs 100, or `default`.")
    if not fields:
        exit_with("Say what to change: --admin, --no-admin, --max-disk or --max-jobs.")
    _call(data_dir, "PATCH", name, json=fields)
    typer.echo(f"Changed {name}.")


@users.command()
def disable(name: Name, data_dir: DataDir = None) -> None:
    """Shut a user out at once. Their data, shares and jobs stay."""
    _call(data_dir, "PATCH", name, json={"disabled": True})
    typer.echo(f"Disabled {name}.")


@users.command()
def enable(name: Name, data_dir: DataDir = None) -> None:
    """Let a disabled user back in, with the tokens that they had."""
    _call(data_dir, "PATCH", name, json={"disabled": False})
    typer.echo(f"Enabled {name}.")


@users.command()
def remove(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Remove a user with all their datasets and jobs, for good."""
    if not yes:
        _call(data_dir, "GET", name)
        typer.confirm(f"Delete {name} with all their datasets and jobs?", abort=True)
    _call(data_dir, "DELETE", name)
    typer.echo(f"Removed {name}.")


@users.command()
def tokens(name: Name, data_dir: DataDir = None) -> None:
    """List a user's tokens, and all that admins ever issued to them."""
    listed = _call(data_dir, "GET", name, "tokens")
    issued = {token["id"]: token for token in listed["issued_by_admins"]}
    revoked = [token for token in issued.values() if token["revoked_at"]]
    rows = [
        [
            token["id"],
            token["name"],
            local_time(token["created_at"]),
            local_time(used) if (used := token["last_used_at"]) else "never",
            issued.get(token["id"], {}).get("issued_by", ""),
            local_time(ended) if (ended := token.get("revoked_at")) else "",
        ]
        for token in listed["items"] + revoked
    ]
    print_table(["id", "name", "issued", "last used", "by admin", "revoked"], rows)


@users.command()
def issue(
    name: Name,
    purpose: Annotated[str, typer.Argument(help="A name for the token, such as laptop.")],
    data_dir: DataDir = None,
) -> None:
    """Print a further token for a user."""
    _print_token(name, _call(data_dir, "POST", name, "tokens", json={"name": purpose}))


@users.command()
def revoke(
    name: Name,
    token_id: Annotated[str, typer.Argument(help="From `julei users tokens`.")],
    data_dir: DataDir = None,
) -> None:
    """End a token at once, with its browser sessions."""
    if token_id.startswith("julei_"):  # It would go into the URL, and so into a proxy's log.
        exit_with("That is a token, not its id. `julei users tokens NAME` lists the ids.")
    _call(data_dir, "DELETE", name, "tokens", token_id)
    typer.echo(f"Revoked {token_id}.")


def _call(data_dir: Path | None, method: str, *segments: str, **options: Any) -> Any:
    """A data directory that is named comes first, then a configured server, then ./data."""
    from julei.client import Client
    from julei.logins import is_configured

    if any(not segment.strip(".") or "/" in segment or not segment.isprintable() for segment in segments):
        exit_with("That is not a user's name or a token's id.")
    path = "/".join(["/v1/users", *map(quote, segments)])
    with reported_errors():
        is_named = data_dir or (os.environ.get("JULEI_DATA_DIR") and not os.environ.get("JULEI_URL"))
        with Client(*_local_admin(data_dir)) if is_named or not is_configured() else Client() as client:
            return client.request(method, path, **options)


def _local_admin(data_dir: Path | None) -> tuple[str, str]:
    from service.accounts.local import running_url
    from service.storage.directory import DataDirectory

    directory = DataDirectory(load_settings(data_dir=data_dir).data_dir)
    try:
        token = directory.admin_token.read_text()
    except OSError as error:
        exit_with(
            f"Cannot read {directory.admin_token}: {error.strerror}. Run this as the server's user, with its "
            "--data-dir, or else `julei login` to it as an admin."
        )
    if not (url := running_url(directory)):
        exit_with(f"No server is running on {directory.root} on this machine. Start it with `julei serve`.")
    return url, token


def _print_token(name: str, answer: dict[str, Any]) -> None:
    typer.echo(f"A token for {name}. It is shown only this once:", err=True)
    typer.echo(answer["token"])
