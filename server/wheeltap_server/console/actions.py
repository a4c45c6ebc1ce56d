"""What the console's buttons do. A form's fields are the arguments of one operation."""

from typing import Any

from msgspec.structs import asdict
from starlette.responses import Response

from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_server.api import operations as ops
from wheeltap_server.api import recipients
from wheeltap_server.console.fields import read_fields
from wheeltap_server.console.visit import Notice, Visit, action
from wheeltap_server.fleet.handlers.dispatch import operation_named

_NO_ARGUMENTS = ("csrf", "back")
# Each stays true for as long as it is shown. The page itself follows a job, or a model on its way.
_DONE: dict[type[ops.Operation[Any]], str] = {
    ops.Acknowledge: "Acknowledged by {0.acknowledged_by}: {0.summary}",
    ops.ApproveAgents: "Let in: it may take ten seconds to connect",
    ops.CancelJob: "Job {job} is cancelled",
    ops.CloseIncident: "The incident is closed, and reopens if its agent still has it open",
    ops.ConfirmIncident: "Kept {0.kept} as fault {0.id}, which later models must catch",
    ops.ConfirmSpan: "Kept {0.kept} as fault {0.id}, which later models must catch",
    ops.CreateToken: "The token for {agent} is below, and is shown once",
    ops.DiscardSurplus: "{agent} was told to delete what the server lacks",
    ops.EndMaintenance: "Maintenance has ended",
    ops.ForgetName: "Job {0.id} makes a version that does not know {fault_name}",
    ops.KeepSurplus: "The server has taken over what {agent} runs",
    ops.PlanMaintenance: "Maintenance has begun",
    ops.Promote: "That version was chosen. It is live once its agent runs it",
    ops.RemoveAsset: "{asset} is removed",
    ops.RevokeAgent: "{agent} is revoked",
    ops.RollBack: "Rolled back. That version is live once its agent runs it",
    ops.SetShadow: "The shadow is changed",
    ops.Shelve: "Shelved for {duration}, or until it grows worse",
    ops.Unacknowledge: "The incident waits for someone again",
    ops.Unshelve: "The incident is no longer shelved",
    ops.WithdrawFault: "Fault {fault} is withdrawn",
    recipients.RemoveRecipient: "{recipient} is removed",
    recipients.TryRecipient: "The service has taken a test for {recipient}: ask whether it came",
}


@action
async def act(visit: Visit) -> Response:
    form, kind = await visit.form(), operation_named(visit.request.path_params["operation"])
    arguments = [(name, text) for name, text in form.multi_items() if name not in _NO_ARGUMENTS]
    notice = None
    try:
        operation = read_fields(arguments, kind, visit.zone)
        result = await visit.ask(operation)
        if isinstance(operation, ops.CreateToken):
            notice = Notice(
                _DONE[kind].format(agent=operation.agent), agent=operation.agent, token=result
            )
        elif kind in _DONE:
            notice = Notice(_DONE[kind].format(result, **asdict(operation)))
    except WheeltapError as error:
        notice = Notice(str(error), is_error=True)
        if isinstance(error, UpdateRefusedError) and kind in (ops.Promote, ops.RollBack):
            notice = notice._replace(by_force=(kind.name(), dict(arguments, force="true")))
    return visit.go(form.get("back"), notice)
