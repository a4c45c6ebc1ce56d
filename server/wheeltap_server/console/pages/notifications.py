"""Who is told of incidents."""

from starlette.responses import Response

from wheeltap_server.api.recipients import AddRecipient, ListRecipients
from wheeltap_server.console.forms import fields_of
from wheeltap_server.console.visit import Visit, page


@page
async def notifications_page(visit: Visit) -> Response:
    return visit.show(
        "notifications",
        recipients=await visit.ask(ListRecipients()),
        draft=visit.draft(),
        fields=fields_of(AddRecipient),
    )
