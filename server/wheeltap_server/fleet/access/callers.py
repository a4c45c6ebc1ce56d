"""Who is calling, as their certificate says."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import grpc
from cryptography import x509

from wheeltap_server.fleet.access.authority import Subject

if TYPE_CHECKING:
    Context = grpc.aio.ServicerContext[Any, Any]
else:
    Context = grpc.aio.ServicerContext


def certificate_of(context: Context) -> x509.Certificate:
    """TLS has checked that our CA made it, and that the caller holds its key."""
    return x509.load_pem_x509_certificate(next(iter(context.auth_context()["x509_pem_cert"])))


def seconds_left(context: Context) -> float:
    return (certificate_of(context).not_valid_after_utc - datetime.now(UTC)).total_seconds()


async def caller_of(context: Context, role: str) -> Subject:
    caller = Subject.of(certificate_of(context))
    if caller.role != role:
        refusal = f"this call is for the role {role}, and the certificate's role is {caller.role}"
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, refusal)
    if seconds_left(context) < 0:  # TLS looks only when a connection opens, and it may stay open
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, "its certificate or token has expired")
    return caller
