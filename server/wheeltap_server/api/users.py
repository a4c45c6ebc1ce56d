"""Operations on the console's users. Only the command line may ask for them."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from wheeltap_server.api.operations import Command, Query

Role = Literal["viewer", "operator"]


class UserView(Struct, frozen=True, kw_only=True):
    name: str
    role: Role
    has_password: bool
    tokens: tuple[datetime, ...]  # when each of the user's API tokens expires


class ListUsers(Query[list[UserView]], frozen=True):
    """List the users."""


class AddUser(Command[None], frozen=True):
    """Add a user. Without a password, a link lets them in to choose one."""

    user: str
    role: Role = "viewer"
    password: str | None = None


class ChangeUser(Command[None], frozen=True):
    """Change a role or a password. A new password ends the user's sessions."""

    user: str
    role: Role | None = None
    password: str | None = None


class RemoveUser(Command[None], frozen=True):
    """Remove a user, with their sessions and tokens."""

    user: str


class CreateLink(Command[str], frozen=True):
    """Make an address that signs a user in once."""

    user: str
    valid_for: str = "1h"


class CreateApiToken(Command[str], frozen=True):
    """Make a token that acts as this user in the JSON API."""

    user: str
    valid_for: str = "365d"


class RevokeUser(Command[None], frozen=True):
    """End all of a user's sessions, links and API tokens."""

    user: str
