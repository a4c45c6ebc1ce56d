"""Which agents belong to the fleet: inviting, admitting and revoking them."""

import secrets
from datetime import datetime, timedelta

from cryptography import x509
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.assets import check_name
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY
from wheeltap_server.fleet.access.authority import (
    Authority,
    RefusedError,
    Subject,
    fingerprint,
    requested_key,
)
from wheeltap_server.fleet.storage.store import Store

_LONGEST_TOKEN_DAYS = 365


class Invitation(Struct, frozen=True):
    grant: str
    used_by: str | None = None  # a key, which may ask again if the answer was lost


class AgentRecord(Struct, frozen=True, kw_only=True):
    name: str
    invitation: Invitation | None = None
    grant: str | None = None  # only certificates that carry it are let in
    is_revoked: bool = False
    certificate_expires: datetime | None = None
    is_silent: bool = False
    awaits_approval: bool = False  # since a restore, which may have undone its revocation
    is_restored: bool = False  # until what it runs has been compared with what the backup holds

    @property
    def has_joined(self) -> bool:
        return self.certificate_expires is not None


class Agents:
    def __init__(self, store: Store, authority: Authority, certificate_life: int) -> None:
        self._authority = authority
        self._certificate_life = timedelta(microseconds=certificate_life)
        self.records = store.documents("agent", str, AgentRecord)

    def ensure(self, name: str) -> AgentRecord:
        if name not in self.records:
            check_name("an agent", name)
            self.records[name] = AgentRecord(name=name)
        return self.records[name]

    def invite(self, name: str, valid_for: int) -> str:
        """Make a token. One made earlier for this agent can no longer be used."""
        if valid_for > _LONGEST_TOKEN_DAYS * DAY:
            raise WheeltapError(f"a token can be valid for up to {_LONGEST_TOKEN_DAYS}d")
        life, grant = timedelta(microseconds=valid_for), secrets.token_hex(8)
        record = self.ensure(name)
        token = self._authority.issue(Subject("join", name, grant), life)
        self.records[name] = replace(record, invitation=Invitation(grant))
        return token.to_token()

    def admit(self, caller: Subject, csr_pem: bytes) -> bool:
        """Spend a token, and say whether it was new. The agent's old certificates stop working."""
        record = self.records.get(caller.name)
        invitation = record and record.invitation
        if not record or not invitation or invitation.grant != caller.grant:
            raise RefusedError("its token was replaced or revoked")
        key = fingerprint(requested_key(csr_pem))
        if invitation.used_by not in (None, key):
            raise RefusedError("its token has been used already")
        self.records[caller.name] = replace(
            record,
            invitation=replace(invitation, used_by=key),
            grant=caller.grant,
            is_revoked=False,
            awaits_approval=False,
        )
        return invitation.used_by is None

    def check(self, caller: Subject) -> None:
        record = self.records.get(caller.name)
        if record is None or record.grant != caller.grant:
            raise RefusedError("its certificate was revoked or replaced")
        if record.awaits_approval:
            raise WheeltapError("after a restore, this agent awaits `wheeltap agent approve`")

    def note_settled(self, name: str) -> None:
        if self.records[name].is_restored:
            self.records[name] = replace(self.records[name], is_restored=False)

    def renew(self, caller: Subject, csr_pem: bytes) -> x509.Certificate:
        self.check(caller)
        certificate = self._authority.certify(
            caller._replace(role="agent"), requested_key(csr_pem), self._certificate_life
        )
        self.records[caller.name] = replace(
            self.records[caller.name], certificate_expires=certificate.not_valid_after_utc
        )
        return certificate

    def revoke(self, name: str) -> None:
        record = self.records.named(name)
        self.records[name] = replace(
            record, invitation=None, grant=None, is_revoked=True, awaits_approval=False
        )


def doubt_all(store: Store) -> list[str]:
    """For a restored database, which knows nothing of later revocations or spent tokens."""
    records = store.documents("agent", str, AgentRecord)
    for name, record in list(records.items()):
        has_access = record.grant is not None
        records[name] = replace(
            record, invitation=None, awaits_approval=has_access, is_restored=record.has_joined
        )
    return [name for name, record in records.items() if record.awaits_approval]
