"""`julei login` and `julei logout`."""

import os
import sys
from typing import Annotated

import typer

import julei
from julei.cli.output import reported_errors
from julei.errors import ConfigurationError
from julei.logins import find_login, forget_login, logins_file, normal_url, save_login
from julei.text import printable


def login(
    url: Annotated[str, typer.Argument(help="The server's address, such as http://localhost:8000.")],
    token: Annotated[
        str | None,
        typer.Option(
            help="Better left out, then typed or piped in: other users can see a command's arguments."
        ),
    ] = None,
) -> None:
    """Check a token and save it, so that the command and the Python client use this server."""
    with reported_errors():
        url = normal_url(url)
        if token is None:
            token = (
                typer.prompt("Token", hide_input=True, err=True)
                if sys.stdin.isatty()
                else sys.stdin.readline()
            )
        if not token.strip():
            raise ConfigurationError("No token was given. An admin has one for you, or run `julei token`.")
        user = julei.Client(url, token).request("GET", "/v1/me")
        save_login(find_login(url, token))
        typer.echo(printable(f"Logged in to {url} as {user['name']}. The token is in {logins_file()}."))
        if (other := os.environ.get("JULEI_URL")) and normal_url(other) != url:
            typer.echo(printable(f"JULEI_URL is set, so {other} is used until you unset it."), err=True)


def logout(
    url: Annotated[str | None, typer.Argument(help="By default, the last that you logged in to.")] = None,
) -> None:
    """Forget a server and its token."""
    with reported_errors():
        forgotten = forget_login(url)
    typer.echo(printable(f"Logged out of {forgotten}.") if forgotten else "There was no such login.")
