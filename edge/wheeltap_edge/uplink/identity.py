"""The agent's certificate: getting it with a join token, and renewing it."""

import logging
from datetime import UTC, datetime
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.credentials import Credentials, key_from_pem, key_to_pem, new_key
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.transport import open_channel
from wheeltap_proto.v1.fleet_pb2 import CertificateRequest
from wheeltap_proto.v1.fleet_pb2_grpc import FleetStub

_CALL_SECONDS = 30

log = logging.getLogger(__name__)


class NotAdmittedError(WheeltapError):
    """Trying again will not help: the agent needs a new token."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}: make a token with `wheeltap agent token`, and start this agent with --token"
        )


class Identity:
    def __init__(self, folder: Path, token: str | None) -> None:
        self._path = folder / "identity.pem"
        self._next_key = folder / "next-key.pem"
        self._used_token = folder / "used-token"
        self._token = Credentials.from_token(token) if token else None
        self._own = self._load()
        # A token may stay in a service's configuration after it has done its work.
        if (
            self._own
            and self._used_token.exists()
            and self._used_token.read_bytes() == self._serial
        ):
            self._token = None
        known = self._token or self._own
        if known is None:
            raise NotAdmittedError(f"the agent in {folder} has not joined a server")
        self.name = known.name

    @property
    def has_joined(self) -> bool:
        return self._own is not None

    def current(self, server: str) -> Credentials:
        """Credentials that are good for a while yet, got from the server if need be."""
        if self._token:
            _check_dates(self._token, "the join token")
            self._own = self._certify(server, self._token, joining=True)
            write_atomically(self._used_token, self._serial, private=True)
            self._token = None
            log.info("joined the server at %s as %s", server, self.name)
        assert self._own is not None
        _check_dates(self._own, "this agent's certificate")
        if seconds_until_renewal(self._own) <= 0:
            self._own = self._certify(server, self._own, joining=False)
            log.info("renewed the certificate until %s", self._own.certificate.not_valid_after_utc)
        return self._own

    @property
    def _serial(self) -> bytes:
        return b"%x" % self._token.certificate.serial_number if self._token else b""

    def _load(self) -> Credentials | None:
        try:
            return Credentials.from_pem(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            if self._token:
                return None
            raise NotAdmittedError(f"{self._path} cannot be read ({error})") from error

    def _certify(self, server: str, proof: Credentials, *, joining: bool) -> Credentials:
        # The key is stored first: if the answer is lost, the server lets the same key ask again.
        if not self._next_key.exists():
            write_atomically(self._next_key, key_to_pem(new_key()), private=True)
        key = key_from_pem(self._next_key.read_bytes())
        csr = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
        request = CertificateRequest(csr_pem=csr.public_bytes(serialization.Encoding.PEM))
        with channel_for(server, proof) as channel:
            fleet = FleetStub(channel)
            answer = (fleet.Join if joining else fleet.Renew)(request, timeout=_CALL_SECONDS)
        own = Credentials(key, x509.load_pem_x509_certificate(answer.pem), proof.ca)
        write_atomically(self._path, own.to_pem(), private=True)
        self._next_key.unlink()
        return own


def channel_for(server: str, credentials: Credentials) -> grpc.Channel:
    return open_channel(server, credentials.ca_pem, credentials.own_pem)


def seconds_until_renewal(credentials: Credentials) -> float:
    return (credentials.renewal_time - datetime.now(UTC)).total_seconds()


def _check_dates(credentials: Credentials, what: str) -> None:
    now, certificate = datetime.now(UTC), credentials.certificate
    if now > certificate.not_valid_after_utc:
        raise NotAdmittedError(f"{what} expired on {certificate.not_valid_after_utc:%F %T} UTC")
    if now < certificate.not_valid_before_utc:
        raise WheeltapError(f"this machine's clock reads {now:%F}, before {what} was made: set it")
