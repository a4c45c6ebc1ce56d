"""Keys, certificates, and the join token that carries a first pair of them to an agent."""

import base64
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from wheeltap_proto.errors import WheeltapError

CURVE = ec.SECP256R1()
BACKDATING = timedelta(days=1)  # of certificates, for clocks that are a little slow

_TOKEN_PREFIX = "wt1."


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(CURVE)


def key_to_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def key_from_pem(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


@dataclass(frozen=True, repr=False)
class Credentials:
    """A key, its certificate, and the one CA that its holder trusts."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    ca: x509.Certificate

    @property
    def name(self) -> str:
        return str(self.certificate.subject.get_attributes_for_oid(NameOID.USER_ID)[0].value)

    @property
    def grant(self) -> str:
        """Shared by a token and by every certificate that follows from it."""
        return str(self.certificate.subject.get_attributes_for_oid(NameOID.SERIAL_NUMBER)[0].value)

    @property
    def expiry(self) -> datetime:
        return self.certificate.not_valid_after_utc

    @property
    def has_expired(self) -> bool:
        return datetime.now(UTC) > self.expiry

    @property
    def renewal_time(self) -> datetime:
        """A third into its life, which leaves the rest for an outage."""
        issued = self.certificate.not_valid_before_utc + BACKDATING
        return issued + (self.expiry - issued) / 3

    @property
    def ca_pem(self) -> bytes:
        return self.ca.public_bytes(serialization.Encoding.PEM)

    @property
    def own_pem(self) -> bytes:
        return key_to_pem(self.key) + self.certificate.public_bytes(serialization.Encoding.PEM)

    def to_pem(self) -> bytes:
        return self.own_pem + self.ca_pem

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        certificate, ca = x509.load_pem_x509_certificates(pem)
        return cls(key_from_pem(pem), certificate, ca)

    def to_token(self) -> str:
        parts = (
            self.key.private_numbers().private_value.to_bytes(32),
            self.certificate.public_bytes(serialization.Encoding.DER),
            self.ca.public_bytes(serialization.Encoding.DER),
        )
        packed = zlib.compress(msgspec.msgpack.encode(parts))
        return _TOKEN_PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str) -> Self:
        text = "".join(token.split()).removeprefix(_TOKEN_PREFIX)
        try:
            packed = zlib.decompress(base64.urlsafe_b64decode(text + "=="))
            secret, certificate, ca = msgspec.msgpack.decode(packed, type=list[bytes])
            return cls(
                ec.derive_private_key(int.from_bytes(secret), CURVE),
                x509.load_der_x509_certificate(certificate),
                x509.load_der_x509_certificate(ca),
            )
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            raise WheeltapError(
                "the join token is incomplete or damaged: copy all that `wheeltap agent token` "
                "prints"
            ) from error
