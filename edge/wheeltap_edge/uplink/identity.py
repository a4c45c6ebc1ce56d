"""The agent's certificate: getting it with a join token, and renewing it."""

import logging
from datetime import UTC, datetime
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from wheeltap_edge.uplink.failures import NotAdmittedError, explain
from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.credentials import Credentials, key_from_pem, key_to_pem, new_key
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.folders import read_private
from wheeltap_proto.transport import open_channel
from wheeltap_proto.v1.fleet_pb2 import CertificateRequest
from wheeltap_proto.v1.fleet_pb2_grpc import FleetStub

_CALL_SECONDS = 30
_LONGEST_USE_SECONDS = 24 * 3600  # so that a clock that was set cannot delay renewal long
_RETRY_SECONDS = 600

log = logging.getLogger(__name__)


class Identity:
    def __init__(self, folder: Path, token: str | None) -> None:
        self._path = folder / "identity.pem"
        self._next_key = folder / "next-key.pem"
        self._token = Credentials.from_token(token) if token else None
        self._own = self._load()
        if self._own and self._token and self._own.name != self._token.name:
            self._own = None  # it is to become another agent, and may not go on as this one
        if self._own and self._token and self._own.grant == self._token.grant:
            self._token = None  # it has done its work, and may stay in a service's configuration
        known = self._token or self._own
        if known is None:
            raise NotAdmittedError(f"the agent in {folder} has not joined a server")
        self.name = known.name
        self.trouble: WheeltapError | None = None  # which does not stop it from connecting yet

    @property
    def has_joined(self) -> bool:
        return self._path.exists()

    def current(self, server: str) -> Credentials:
        """Credentials that are valid now. One that is due but cannot be replaced still serves."""
        self.trouble = None
        try:
            self._refresh(server)
        except WheeltapError as error:
            if self._own is None or self._own.has_expired:
                raise
            self.trouble = WheeltapError(
                f"going on with the certificate that expires on {self._own.expiry:%F}, as {error}"
            )
        assert self._own is not None
        return self._own

    def seconds_of_use(self, credentials: Credentials) -> float:
        """How long until `current` should be asked again."""
        now = datetime.now(UTC)
        until_due = (credentials.renewal_time - now).total_seconds()
        retry = min(_RETRY_SECONDS, (credentials.expiry - now).total_seconds() / 10)
        return max(1, min(_LONGEST_USE_SECONDS, until_due) if until_due > 0 else retry)

    def _refresh(self, server: str) -> None:
        if self._token:
            try:
                self._join(server, self._token)
            except NotAdmittedError as error:
                if self._own is None or self._own.has_expired:
                    raise
                # An old token in the configuration must not keep the certificate from renewing.
                log.warning("ignoring the token, since this agent has joined: %s", error.cause)
            self._token = None
        assert self._own is not None
        _check_dates(self._own, "this agent's certificate")
        if datetime.now(UTC) >= self._own.renewal_time:
            self._own = self._certify(server, self._own, joining=False)
            log.info("renewed the certificate until %s", self._own.expiry)

    def _join(self, server: str, token: Credentials) -> None:
        _check_dates(token, "the join token")
        self._own = self._certify(server, token, joining=True)
        log.info("joined the server at %s as %s", server, self.name)

    def _load(self) -> Credentials | None:
        try:
            return Credentials.from_pem(read_private(self._path))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            if self._token:
                return None
            raise NotAdmittedError(f"{self._path} cannot be read ({error})") from error

    def _certify(self, server: str, proof: Credentials, *, joining: bool) -> Credentials:
        # The key is stored first: if the answer is lost, the server lets the same key ask again.
        try:
            key = key_from_pem(read_private(self._next_key))
        except (OSError, ValueError):
            write_atomically(self._next_key, key_to_pem(key := new_key()), private=True)
        csr = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
        request = CertificateRequest(csr_pem=csr.public_bytes(serialization.Encoding.PEM))
        try:
            with channel_for(server, proof) as channel:
                fleet = FleetStub(channel)
                answer = (fleet.Join if joining else fleet.Renew)(request, timeout=_CALL_SECONDS)
        except grpc.RpcError as error:
            raise explain(error, server) from error
        own = Credentials(key, x509.load_pem_x509_certificate(answer.pem), proof.ca)
        write_atomically(self._path, own.to_pem(), private=True)
        self._next_key.unlink()
        return own


def channel_for(server: str, credentials: Credentials) -> grpc.Channel:
    return open_channel(server, credentials.ca_pem, credentials.own_pem)


def _check_dates(credentials: Credentials, what: str) -> None:
    if credentials.has_expired:
        raise NotAdmittedError(f"{what} expired on {credentials.expiry:%F %T} UTC")
    if (now := datetime.now(UTC)) < credentials.certificate.not_valid_before_utc:
        raise WheeltapError(f"this machine's clock reads {now:%F}, before {what} was made: set it")
