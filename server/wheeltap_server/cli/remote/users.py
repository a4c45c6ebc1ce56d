"""`wheeltap user`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app, read_secret
from wheeltap_server.api import users as ops
from wheeltap_server.cli.remote.common import Data, Json, connect, tabulate, tell

app = new_app("Let people into the console, and programs into its API.")

User = Annotated[str, Argument(metavar="USER")]
PasswordFile = Annotated[Path | None, Option("--password-file", help="Holds their password.")]
ValidFor = Annotated[str, Option("--valid-for", help="How long it can be used.")]

_ROLE_HELP = "A viewer can change nothing."


@app.command()
def add(
    user: User,
    role: Annotated[ops.Role, Option(help=_ROLE_HELP)] = "viewer",
    password_file: PasswordFile = None,
    data: Data = None,
    json: Json = False,
) -> None:
    """Add a user, and print a link at which they choose their password."""
    client, password = connect(data), read_secret(password_file)
    client.perform(ops.AddUser(user, role, password))
    link = None if password else client.perform(ops.CreateLink(user))
    invitation = [f"this link signs them in once, within an hour: {link}"] if link else []
    tell(link, json, f"added the {role} {user}", *invitation)


@app.command("list")
def list_(data: Data = None, json: Json = False) -> None:
    """List the users."""
    tabulate(
        connect(data).perform(ops.ListUsers()),
        json,
        {
            "USER": lambda user: user.name,
            "ROLE": lambda user: user.role,
            "PASSWORD": lambda user: "set" if user.has_password else None,
            "TOKENS EXPIRE": lambda user: tuple(f"{end:%F}" for end in user.tokens),
        },
    )


@app.command()
def change(
    user: User,
    role: Annotated[ops.Role | None, Option(help=_ROLE_HELP)] = None,
    password_file: PasswordFile = None,
    data: Data = None,
    json: Json = False,
) -> None:
    """Change a user's role or password."""
    connect(data).perform(ops.ChangeUser(user, role, read_secret(password_file)))
    tell(None, json, f"saved {user}")


@app.command()
def link(user: User, valid_for: ValidFor = "1h", data: Data = None, json: Json = False) -> None:
    """Print an address that signs a user in once, such as after a forgotten password."""
    made = connect(data).perform(ops.CreateLink(user, valid_for))
    tell(made, json, made)


@app.command()
def token(user: User, valid_for: ValidFor = "365d", data: Data = None, json: Json = False) -> None:
    """Print a token for the JSON API and for /metrics, with the user's role."""
    made = connect(data).perform(ops.CreateApiToken(user, valid_for))
    tell(made, json, made)


@app.command()
def revoke(user: User, data: Data = None, json: Json = False) -> None:
    """End all of a user's sessions, links and tokens. Their password stays."""
    connect(data).perform(ops.RevokeUser(user))
    tell(None, json, f"{user} is signed out everywhere, and has no tokens")


@app.command()
def remove(user: User, data: Data = None, json: Json = False) -> None:
    """Remove a user."""
    connect(data).perform(ops.RemoveUser(user))
    tell(None, json, f"{user} is removed")
