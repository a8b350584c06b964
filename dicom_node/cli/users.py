"""`spinecad users` and `spinecad tokens`: who may use the console."""

import getpass
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.database import command_line_actor, connect, locate_database
from dicom_node.cli.options import ConfigFile, DataFolder, fail
from storage.states import Role

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = typer.Typer()
users = typer.Typer(help="Add and change the users of the web console.", no_args_is_help=True)
tokens = typer.Typer(help="Make and revoke tokens, with which scripts use the API.", no_args_is_help=True)
app.add_typer(users, name="users")
app.add_typer(tokens, name="tokens")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name to log in with.")]
FullName = Annotated[str, typer.Option(metavar="TEXT", help="The name that signed reports give.")]


@users.command("add")
def add_user(
    name: Name,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What the user may do.")] = Role.READER,
    full_name: FullName = "",
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Add a user. Asks for the password, or reads one line from a pipe."""
    from dicom_node.web.auth import account_rules

    password_hash = _new_password()
    with _changing(config, data) as connection:
        user = account_rules.add_user(connection, command_line_actor(), name, full_name, role, password_hash)
    typer.echo(f"Added {user.name} as {user.role}.")


@users.command("change")
def change_user(
    name: Name,
    role: Annotated[Role | None, typer.Option(case_sensitive=False, help="What the user may do.")] = None,
    full_name: FullName = "",
    enabled: Annotated[
        bool | None, typer.Option("--enable/--disable", help="Allow or forbid access.")
    ] = None,
    password: Annotated[
        bool, typer.Option("--password", help="Ask for a new password, and end the user's tokens.")
    ] = False,
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Change a user's role, full name or password, or disable the user."""
    from dicom_node.web.auth import account_rules

    password_hash, actor = _new_password() if password else None, command_line_actor()
    with _changing(config, data) as connection:
        user = account_rules.change_user(
            connection,
            actor,
            name,
            full_name=full_name,
            role=role,
            enabled=enabled,
            password_hash=password_hash,
        )
    typer.echo(f"Changed {user.name}.")


@users.command("list")
def list_users(config: ConfigFile = None, data: DataFolder = None) -> None:
    """Show every user."""
    from storage.records import accounts

    with connect(locate_database(config, data), writing=False) as connection:
        for user in accounts.all_users(connection):
            role, login = user.role if user.enabled else "disabled", " (hospital login)" * user.hospital_login
            typer.echo(f"{user.name:<24} {role:<14} {user.full_name}{login}")


@tokens.command("add")
def add_token(
    name: Annotated[str, typer.Argument(metavar="USER", help="The user as whom the script acts.")],
    label: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "script",
    days: Annotated[
        int | None, typer.Option(min=1, max=3650, metavar="N", help="Days until it expires.")
    ] = None,
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from dicom_node.web.auth import account_rules

    with _changing(config, data) as connection:
        secret = account_rules.add_token(connection, command_line_actor(), name, label, days)
    typer.echo(secret)


@tokens.command("list")
def list_tokens(config: ConfigFile = None, data: DataFolder = None) -> None:
    """Show every token's number, user, expiry date and label."""
    from storage.records import accounts

    with connect(locate_database(config, data), writing=False) as connection:
        for token in accounts.tokens(connection):
            end = time.strftime("%Y-%m-%d", time.localtime(token.expires_at)) if token.expires_at else "never"
            typer.echo(f"{token.id:<6} {token.user:<24} {end:<12} {token.label!r}")


@tokens.command("revoke")
def revoke_token(
    number: Annotated[int, typer.Argument(help="As `spinecad tokens list` shows it.")],
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Revoke a token."""
    from dicom_node.web.auth import account_rules

    with _changing(config, data) as connection:
        account_rules.revoke_token(connection, command_line_actor(), number)
    typer.echo(f"Revoked token {number}.")


def _new_password() -> str:
    from dicom_node.web.auth.account_rules import AccountError, hash_password

    if not sys.stdin.isatty():
        password = sys.stdin.readline().rstrip("\r\n")
    elif (password := getpass.getpass("Password: ")) != getpass.getpass("Again: "):
        fail("the two passwords differ")
    try:
        return hash_password(password)
    except AccountError as error:
        fail(str(error))


@contextmanager
def _changing(config: Path | None, data: Path | None) -> Iterator["Connection"]:
    from dicom_node.web.auth.account_rules import AccountError

    try:
        with connect(locate_database(config, data), writing=True) as connection:
            yield connection
    except AccountError as error:
        fail(str(error))
