"""`wheeltap user`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wheeltap_edge.cli.command import new_app, read_secret
from wheeltap_server.api import users as ops
from wheeltap_server.cli.remote.common import Remote, remote_command

app = new_app("Let people into the console, and programs into its API.")

User = Annotated[str, Argument(metavar="USER")]
PasswordFile = Annotated[Path | None, Option("--password-file", help="Holds their password.")]
ValidFor = Annotated[str, Option("--valid-for", help="How long it can be used.")]

_ROLE_HELP = "A viewer can change nothing."


@remote_command(app)
def add(
    server: Remote,
    user: User,
    role: Annotated[ops.Role, Option(help=_ROLE_HELP)] = "viewer",
    password_file: PasswordFile = None,
) -> None:
    """Add a user, and print a link at which they choose their password."""
    password = read_secret(password_file)
    server.perform(ops.AddUser(user, role, password))
    link = None if password else server.perform(ops.CreateLink(user))
    invitation = [f"this link signs them in once, within an hour: {link}"] if link else []
    server.tell(link, f"added the {role} {user}", *invitation)


@remote_command(app, "list")
def list_(server: Remote) -> None:
    """List the users."""
    server.tabulate(
        server.perform(ops.ListUsers()),
        {
            "USER": lambda user: user.name,
            "ROLE": lambda user: user.role,
            "PASSWORD": lambda user: "set" if user.has_password else None,
            "TOKENS EXPIRE": lambda user: tuple(f"{end:%F}" for end in user.tokens),
        },
    )


@remote_command(app)
def change(
    server: Remote,
    user: User,
    role: Annotated[ops.Role | None, Option(help=_ROLE_HELP)] = None,
    password_file: PasswordFile = None,
) -> None:
    """Change a user's role or password."""
    server.perform(ops.ChangeUser(user, role, read_secret(password_file)))
    server.tell(None, f"saved {user}")


@remote_command(app)
def link(server: Remote, user: User, valid_for: ValidFor = "1h") -> None:
    """Print an address that signs a user in once, such as after a forgotten password."""
    made = server.perform(ops.CreateLink(user, valid_for))
    server.tell(made, made)


@remote_command(app)
def token(server: Remote, user: User, valid_for: ValidFor = "365d") -> None:
    """Print a token for the JSON API and for /metrics, with the user's role."""
    made = server.perform(ops.CreateApiToken(user, valid_for))
    server.tell(made, made)


@remote_command(app)
def revoke(server: Remote, user: User) -> None:
    """End all of a user's sessions, links and tokens. Their password stays."""
    server.perform(ops.RevokeUser(user))
    server.tell(None, f"{user} is signed out everywhere, and has no tokens")


@remote_command(app)
def remove(server: Remote, user: User) -> None:
    """Remove a user."""
    server.perform(ops.RemoveUser(user))
    server.tell(None, f"{user} is removed")
