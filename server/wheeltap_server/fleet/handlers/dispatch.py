"""From an operation to its handler. The command line and the console both come here."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from wheeltap_proto.errors import NotFoundError, WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api import users as user_ops
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers import (
    agents,
    assets,
    feedback,
    incidents,
    jobs,
    rollout,
    traces,
    users,
)

R = TypeVar("R")

Handlers = dict[type[ops.Operation[Any]], Callable[[Fleet, Any, str], Any]]

# A plain function runs in one transaction. A coroutine, which waits for an agent or a thread,
# makes its own.
FOR_ALL: Handlers = {
    ops.GetServer: agents.get_server,
    ops.ListAgents: agents.list_agents,
    ops.CreateToken: agents.create_token,
    ops.RevokeAgent: agents.revoke_agent,
    ops.ListAssets: assets.list_assets,
    ops.GetAsset: assets.get_asset,
    ops.GetTrace: traces.get_trace,
    ops.ApplyAssets: assets.apply_assets,
    ops.RemoveAsset: assets.remove_asset,
    ops.Train: feedback.train,
    ops.AcceptRows: feedback.accept_rows,
    ops.AcceptIncident: feedback.accept_incident,
    ops.ForgetRegime: feedback.forget_regime,
    ops.ConfirmSpan: feedback.confirm_span,
    ops.ConfirmIncident: feedback.confirm_incident,
    ops.ListFaults: feedback.list_faults,
    ops.WithdrawFault: feedback.withdraw_fault,
    ops.ListVersions: rollout.list_versions,
    ops.ExportModel: rollout.export_model,
    ops.ImportModel: rollout.import_model,
    ops.Promote: rollout.promote,
    ops.RollBack: rollout.roll_back,
    ops.SetShadow: rollout.set_shadow,
    ops.ListJobs: jobs.list_jobs,
    ops.GetJob: jobs.get_job,
    ops.CancelJob: jobs.cancel_job,
    ops.ListIncidents: incidents.list_incidents,
    ops.GetIncident: incidents.get_incident,
    ops.Acknowledge: incidents.acknowledge,
    ops.Shelve: incidents.shelve,
    ops.CloseIncident: incidents.close_incident,
    ops.PlanMaintenance: incidents.plan_maintenance,
    ops.EndMaintenance: incidents.end_maintenance,
    ops.ListAudit: lambda fleet, query, _: fleet.audit.latest(query.limit),
}
# Over HTTP, these would let one operator act under another's name.
_FOR_THE_COMMAND_LINE: Handlers = {
    user_ops.ListUsers: users.list_users,
    user_ops.AddUser: users.add_user,
    user_ops.ChangeUser: users.change_user,
    user_ops.RemoveUser: users.remove_user,
    user_ops.CreateLink: users.create_link,
    user_ops.CreateApiToken: users.create_api_token,
    user_ops.RevokeUser: users.revoke_user,
}
HANDLERS = FOR_ALL | _FOR_THE_COMMAND_LINE

_AUDITED_CHARACTERS = 20_000


def parse(name: str, arguments_json: bytes) -> ops.Operation[Any]:
    kind = next((kind for kind in HANDLERS if kind.name() == name), None)
    if kind is None:
        raise NotFoundError(f"this server has no operation {name!r}: use the same release as it")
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
        with fleet.store.transaction():
            _audit(fleet, operation, actor, str(error))
        raise
    with fleet.store.transaction():
        _audit(fleet, operation, actor)
    return outcome


def _audit(
    fleet: Fleet, operation: ops.Operation[Any], actor: str, refusal: str | None = None
) -> None:
    if isinstance(operation, ops.Command):
        if getattr(operation, "password", None) is not None:
            operation = msgspec.structs.replace(operation, password="(not recorded)")
        details = msgspec.json.encode(operation).decode()[:_AUDITED_CHARACTERS]
        fleet.audit.note(actor, operation.name(), details, refusal)
