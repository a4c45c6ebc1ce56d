"""From an operation to its handler. The command line and the console both come here."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeVar

import msgspec

from wheeltap_proto.errors import NotFoundError, WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.errors import StoreError
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers import (
    agents,
    assets,
    feedback,
    incidents,
    jobs,
    recipients,
    recovery,
    rollout,
    traces,
    tuning,
    users,
    waveforms,
)

R = TypeVar("R")
Handlers = dict[type[ops.Operation[Any]], Callable[[Fleet, Any, str], Any]]

_SECRETS = ("password", "url")


def _handlers_in(*modules: ModuleType) -> Handlers:
    """A handler is a function of (fleet, query or command, actor), known by the type in the middle.

    A plain one runs in one transaction. A coroutine, which waits for an agent or a thread, makes
    its own.
    """
    handlers: Handlers = {}
    for module in modules:
        for name, function in inspect.getmembers(module, inspect.isfunction):
            kind = function.__annotations__.get("query") or function.__annotations__.get("command")
            if kind and function.__module__ == module.__name__ and not name.startswith("_"):
                handlers[kind] = function
    return handlers


FOR_ALL = _handlers_in(
    agents,
    assets,
    traces,
    tuning,
    feedback,
    rollout,
    jobs,
    incidents,
    recipients,
    recovery,
    waveforms,
)
# Over HTTP, the operations on users would let one operator act under another's name.
HANDLERS = FOR_ALL | _handlers_in(users)


def operation_named(name: str, among: Handlers = FOR_ALL) -> type[ops.Operation[Any]]:
    for kind in among:
        if kind.name() == name:
            return kind
    raise NotFoundError(f"there is no operation {name!r}: /api/v1/openapi.json lists them")


def parse(name: str, arguments_json: bytes) -> ops.Operation[Any]:
    kind = operation_named(name, HANDLERS)
    try:
        operation: ops.Operation[Any] = msgspec.json.decode(arguments_json or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WheeltapError(f"the arguments of {name} are wrong: {error}") from error
    return operation


async def perform(fleet: Fleet, operation: ops.Operation[R], actor: str) -> R:
    """The caller has checked that `actor` may do this."""
    try:
        with fleet.store.transaction():
            result: R | Awaitable[R] = HANDLERS[type(operation)](fleet, operation, actor)
            if not isinstance(result, Awaitable):
                _audit(fleet, operation, actor)
                return result
        outcome: R = await result
    except WheeltapError as error:
        with suppress(StoreError), fleet.store.transaction():
            _audit(fleet, operation, actor, str(error))
        raise
    with suppress(StoreError), fleet.store.transaction():  # it is done, and must not seem refused
        _audit(fleet, operation, actor)
    return outcome


def _audit(
    fleet: Fleet, operation: ops.Operation[Any], actor: str, refusal: str | None = None
) -> None:
    if isinstance(operation, ops.Command):
        details = msgspec.to_builtins(operation)
        details |= {name: "(not recorded)" for name in _SECRETS if name in details}
        if "incident" in details:
            with suppress(NotFoundError):
                incident = fleet.incidents.get(details["incident"])
                details |= {"incident": incident.id, "asset": incident.asset}
        fleet.audit.note(actor, operation.name(), details, refusal)
