"""Who is calling, as their certificate says."""

from typing import TYPE_CHECKING, Any

import grpc
from cryptography import x509

from wheeltap_server.fleet.authority import Subject

if TYPE_CHECKING:
    Context = grpc.aio.ServicerContext[Any, Any]
else:
    Context = grpc.aio.ServicerContext


async def caller_of(context: Context, role: str) -> Subject:
    """TLS has checked that our CA made the certificate, and that it has not expired."""
    pem = next(iter(context.auth_context()["x509_pem_cert"]))
    caller = Subject.of(x509.load_pem_x509_certificate(pem))
    if caller.role != role:
        refusal = f"this call is for the role {role}, and the certificate's role is {caller.role}"
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, refusal)
    return caller
