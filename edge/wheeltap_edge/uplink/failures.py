"""Why the server cannot be reached, in words that say what to do."""

import grpc

from wheeltap_proto.errors import WheeltapError

_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class NotAdmittedError(WheeltapError):
    """Trying again will not help: the agent needs a new token."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}: make a token with `wheeltap agent token`, and start this agent with --token"
        )
        self.cause = cause


def explain(error: grpc.RpcError, server: str) -> WheeltapError:
    details = error.details() or ""
    if error.code() in _REFUSALS:
        return NotAdmittedError(f"the server refused this agent, as {details}")
    if error.code() == grpc.StatusCode.ABORTED:
        return WheeltapError(f"the server hung up, as {details}; trying again")
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return WheeltapError(
            f"the server at {server} is not the one that made this agent's token: "
            "check --server; trying again"
        )
    return WheeltapError(
        f"no connection to the server at {server} ({details.rpartition(': ')[2]}): "
        "check that it runs, and --server; trying again"
    )
