"""Adding the console's users, and letting them in."""

from msgspec.structs import replace

from wheeltap_proto.assets import check_name
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, parse_duration, to_datetime, wall_time
from wheeltap_server.api import users as ops
from wheeltap_server.fleet.access.users import PassKind, User
from wheeltap_server.fleet.fleet import Fleet

_LONGEST_LIFE: dict[PassKind, int] = {"link": 7 * DAY, "token": 3650 * DAY}


def list_users(fleet: Fleet, query: ops.ListUsers, actor: str) -> list[ops.UserView]:
    return [
        ops.UserView(
            name=name,
            role=user.role,
            has_password=user.password_hash is not None,
            tokens=tuple(
                to_datetime(token.expires)
                for token in fleet.users.passes_of(name, "token").values()
                if token.expires > wall_time()
            ),
        )
        for name, user in sorted(fleet.users.records.items())
    ]


async def add_user(fleet: Fleet, command: ops.AddUser, actor: str) -> None:
    check_name("a user", command.user)
    password_hash = await _hashed(fleet, command.password)
    if command.user in fleet.users.records:
        raise WheeltapError(
            f"there is a user {command.user} already: see `wheeltap user link` and `user change`"
        )
    with fleet.store.transaction():
        fleet.users.records[command.user] = User(command.user, command.role, password_hash)


async def change_user(fleet: Fleet, command: ops.ChangeUser, actor: str) -> None:
    password_hash = await _hashed(fleet, command.password)
    with fleet.store.transaction():
        user = fleet.users.records.named(command.user)
        fleet.users.records[user.name] = replace(
            user, role=command.role or user.role, password_hash=password_hash or user.password_hash
        )
        if password_hash:
            fleet.users.revoke(user.name, ("session", "link"))


def remove_user(fleet: Fleet, command: ops.RemoveUser, actor: str) -> None:
    fleet.users.revoke(fleet.users.records.named(command.user).name)
    del fleet.users.records[command.user]


def create_link(fleet: Fleet, command: ops.CreateLink, actor: str) -> str:
    if fleet.console_url is None:
        raise WheeltapError("this server has no console: start it without `--console off`")
    code = _issue(fleet, "link", command.user, command.valid_for)
    return f"{fleet.console_url}/sign-in?code={code}"


def create_api_token(fleet: Fleet, command: ops.CreateApiToken, actor: str) -> str:
    return _issue(fleet, "token", command.user, command.valid_for)


def revoke_user(fleet: Fleet, command: ops.RevokeUser, actor: str) -> None:
    fleet.users.revoke(fleet.users.records.named(command.user).name)


async def _hashed(fleet: Fleet, password: str | None) -> str | None:
    return None if password is None else await fleet.users.hash_password(password)


def _issue(fleet: Fleet, kind: PassKind, user: str, valid_for: str) -> str:
    if (life := parse_duration(valid_for)) > _LONGEST_LIFE[kind]:
        raise WheeltapError(f"a {kind} can be valid for up to {_LONGEST_LIFE[kind] // DAY}d")
    return fleet.users.issue(kind, user, life)
