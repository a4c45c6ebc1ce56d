"""Operations on the console's users. Only the command line may ask for them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from wheeltap_proto.options import Argument, Option, read_secret
from wheeltap_server.api.operations import Command, Query, ValidFor

Role = Literal["viewer", "operator"]
UserName = Annotated[str, Argument(metavar="USER")]
Password = Annotated[
    str | None, Option("Holds their password.", "PATH", flag="password-file", parse=read_secret)
]

_ROLE = Option("A viewer can change nothing.")


class UserView(Struct, frozen=True, kw_only=True):
    name: str
    role: Role
    has_password: bool
    tokens: tuple[datetime, ...]  # when each of the user's API tokens expires


class ListUsers(Query[list[UserView]], frozen=True):
    """List the users."""


class AddUser(Command[None], frozen=True):
    """Add a user. Without a password, a link lets them in to choose one."""

    user: UserName
    role: Annotated[Role, _ROLE] = "viewer"
    password: Password = None


class ChangeUser(Command[None], frozen=True):
    """Change a role or a password. A new password ends the user's sessions."""

    user: UserName
    role: Annotated[Role | None, _ROLE] = None
    password: Password = None


class RemoveUser(Command[None], frozen=True):
    """Remove a user, with their sessions and tokens."""

    user: UserName


class CreateLink(Command[str], frozen=True):
    """Make an address that signs a user in once, such as after a forgotten password."""

    user: UserName
    valid_for: ValidFor = "1h"


class CreateApiToken(Command[str], frozen=True):
    """Make a token that acts as this user in the JSON API and for /metrics."""

    user: UserName
    valid_for: ValidFor = "365d"


class RevokeUser(Command[None], frozen=True):
    """End all of a user's sessions, links and API tokens. Their password stays."""

    user: UserName
