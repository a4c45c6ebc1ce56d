"""The server's own certificate authority."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self, cast

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.credentials import BACKDATING, CURVE, Credentials, new_key
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.folders import read_private
from wheeltap_proto.transport import SERVER_NAME

_AUTHORITY_LIFE = timedelta(days=30 * 365)
_SUBJECT = NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.USER_ID, NameOID.SERIAL_NUMBER


class RefusedError(WheeltapError):
    """A caller is not let in. The message completes "the server refused this agent, as"."""


class Subject(NamedTuple):
    """Whom a certificate is for."""

    role: str  # join, agent, operator or server
    name: str
    grant: str = "-"  # names the token that admitted an agent, and stays through renewals

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        found = (certificate.subject.get_attributes_for_oid(oid) for oid in _SUBJECT)
        return cls(*(str(attributes[0].value) for attributes in found))

    def to_name(self) -> x509.Name:
        return x509.Name(map(x509.NameAttribute, _SUBJECT, self))


class Authority:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            write_atomically(path, _new_authority().to_pem(), private=True)
        try:
            self._own = Credentials.from_pem(read_private(path))
        except (OSError, ValueError) as error:
            raise WheeltapError(f"cannot read {path} ({error}): use `wheeltap restore`") from error

    def certify(
        self,
        subject: Subject,
        key: ec.EllipticCurvePublicKey,
        life: timedelta | None,
        hosts: Iterable[str] = (),
    ) -> x509.Certificate:
        purpose = ExtendedKeyUsageOID.CLIENT_AUTH
        ca, now = self._own.ca, datetime.now(UTC)
        start, end = ca.not_valid_before_utc, ca.not_valid_after_utc
        if life is not None:
            start, end = now - BACKDATING, now + min(life, _AUTHORITY_LIFE)
        draft = _draft(subject.to_name(), ca.subject, key, start, end)
        if subject.role == "server":
            purpose = ExtendedKeyUsageOID.SERVER_AUTH
            names = map(_host_name, dict.fromkeys([SERVER_NAME, *hosts]))
            issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._own.key.public_key())
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
            draft = draft.add_extension(issuer, critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        return draft.sign(self._own.key, hashes.SHA256())

    def issue(
        self, subject: Subject, life: timedelta | None = None, hosts: Iterable[str] = ()
    ) -> Credentials:
        """Without a `life` it is valid whenever the CA is, so no gateway's clock can upset it."""
        key = new_key()
        return Credentials(key, self.certify(subject, key.public_key(), life, hosts), self._own.ca)


def requested_key(csr_pem: bytes) -> ec.EllipticCurvePublicKey:
    """The key in a signing request. Nothing else in the request is believed."""
    try:
        csr = x509.load_pem_x509_csr(csr_pem)
        key = csr.public_key()
        is_usual = isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == CURVE.name
        if is_usual and csr.is_signature_valid:
            return cast("ec.EllipticCurvePublicKey", key)
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise RefusedError("its certificate request is not valid")


def fingerprint(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(
        serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
    ).hex()


def _new_authority() -> Credentials:
    key, now = new_key(), datetime.now(UTC)
    # A name of its own lets TLS say that another server's certificate is from an unknown issuer.
    label = f"wheeltap {fingerprint(key.public_key())[-8:]}"
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, label)])
    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _draft(name, name, key.public_key(), now - BACKDATING, now + _AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return Credentials(key, certificate, certificate)


def _draft(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePublicKey,
    start: datetime,
    end: datetime,
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number(), start, end)


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        return x509.DNSName(host.encode("idna").decode())
    except UnicodeError as error:
        raise WheeltapError(f"{host!r} is not a host name: check --public-name") from error
