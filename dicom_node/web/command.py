"""`ntcp-bridge credential`: lines for the configuration's web.accounts and web.tokens."""

import click
import tomli_w

from dicom_node.web.credentials import hash_password, hash_token, new_token

_SHORTEST_PASSWORD = 12


def _long_enough(password: str) -> str:
    if len(password) < _SHORTEST_PASSWORD:
        raise click.BadParameter(f"Use at least {_SHORTEST_PASSWORD} characters.")
    return password


def _print_entry(table: str, name: str, stored: str) -> None:
    click.echo(f"Add this line under [web.{table}] in the configuration, then restart the node:", err=True)
    click.echo(tomli_w.dumps({name: stored}), nl=False)


@click.group("credential")
def command() -> None:
    """Make an account or a token for the node's web pages and API."""


@command.command()
@click.argument("name")
def account(name: str) -> None:
    """Ask for a password, and print its hash. NAME signs in, and appears in the audit trail."""
    password = click.prompt(
        "Password", hide_input=True, confirmation_prompt=True, value_proc=_long_enough, err=True
    )
    _print_entry("accounts", name, hash_password(password))


@command.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a new token for a script, and its hash. NAME appears in the audit trail."""
    secret = new_token()
    click.echo(f"Give the script this token, which is not shown again: {secret}", err=True)
    _print_entry("tokens", name, hash_token(secret))
