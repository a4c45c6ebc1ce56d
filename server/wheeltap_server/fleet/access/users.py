"""Who may use the console and its API, and the secrets that let them in."""

import asyncio
import hashlib
import secrets
from collections.abc import Collection
from typing import Literal, get_args

import argon2
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import wall_time
from wheeltap_server.api.users import Role
from wheeltap_server.fleet.storage.store import Store

PassKind = Literal["link", "session", "token"]

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1000

_PASSES_PER_USER = 100  # of one kind


class User(Struct, frozen=True):
    name: str
    role: Role
    password_hash: str | None = None


class Pass(Struct, frozen=True, kw_only=True):
    """What a secret is good for. Of the secret itself, only a digest is stored."""

    kind: PassKind
    user: str
    issued: int
    expires: int
    by_link: bool = False  # such a session may choose a password without knowing the old one


class Users:
    def __init__(self, store: Store) -> None:
        self.records = store.documents("user", str, User)
        self._passes = store.documents("pass", str, Pass)
        self._hasher = argon2.PasswordHasher()
        self._hashing = asyncio.Lock()  # each hash takes 64 MB

    async def hash_password(self, password: str) -> str:
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise WheeltapError(
                f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters: "
                "a few unrelated words make a good one"
            )
        async with self._hashing:
            return await asyncio.to_thread(self._hasher.hash, password)

    async def has_password(self, name: str, password: str) -> bool:
        user = self.records.get(name)
        password_hash = user.password_hash if user else None
        async with self._hashing:
            matches = await asyncio.to_thread(self._matches, password_hash, password)
        return matches and self.records.get(name) == user

    def issue(self, kind: PassKind, user: str, valid_for: int, *, by_link: bool = False) -> str:
        held = self.passes_of(self.records.named(user).name, kind)
        if len(held) >= _PASSES_PER_USER:
            del self._passes[min(held, key=lambda digest: held[digest].expires)]
        secret, now = f"wt_{secrets.token_urlsafe(32)}", wall_time()
        self._passes[_digest(secret)] = Pass(
            kind=kind, user=user, issued=now, expires=now + valid_for, by_link=by_link
        )
        return secret

    def find(self, kind: PassKind, secret: str) -> Pass | None:
        found = self._passes.get(_digest(secret))
        return found if found and found.kind == kind and found.expires > wall_time() else None

    def extend(self, secret: str, expires: int) -> None:
        self._passes[_digest(secret)] = replace(self._passes[_digest(secret)], expires=expires)

    def end(self, secret: str) -> None:
        if _digest(secret) in self._passes:
            del self._passes[_digest(secret)]

    def revoke(self, user: str, kinds: Collection[PassKind] = get_args(PassKind)) -> None:
        for kind in kinds:
            for digest in self.passes_of(user, kind):
                del self._passes[digest]

    def passes_of(self, user: str, kind: PassKind) -> dict[str, Pass]:
        return {
            d: each for d, each in self._passes.items() if (each.user, each.kind) == (user, kind)
        }

    def _matches(self, password_hash: str | None, password: str) -> bool:
        if password_hash is None:
            self._hasher.hash(password)  # takes as long, so that time does not tell who is a user
            return False
        try:
            return self._hasher.verify(password_hash, password)
        except argon2.exceptions.VerificationError:
            return False


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
