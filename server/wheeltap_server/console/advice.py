"""Errors advise a command or an option. On a page, they name the button or the field instead."""

import re

from wheeltap_proto.assets import AssetConfig
from wheeltap_server.api.operations import AcceptRows
from wheeltap_server.api.recipients import AddRecipient
from wheeltap_server.console.forms import FLAG, fields_of
from wheeltap_server.tables.options import TableOptions

ON_A_PAGE = {
    "agent approve": "“Let in”",
    "agent discard": "“Discard”",
    "agent keep": "“Keep”",
    "agent list": "the table of agents",
    "agent token": "“Make a join token”",
    "asset accept": "“Mark this range normal”",
    "asset apply": "its “Settings”",
    "asset list": "the Fleet page",
    "asset show": "the asset's page",
    "fault list": "the asset's page",
    "fault withdraw": "“Withdraw”",
    "incident list": "the Incidents page",
    "job cancel": "“Cancel”",
    "job list": "the Jobs page",
    "model forget": "“Forget”",
    "model list": "the asset's versions",
    "model promote": "“Promote”",
    "model rollback": "“Roll back”",
    "model train": "“Upload”",
    "recipient list": "the Notifications page",
}

_FIELDS = (
    fields_of(AssetConfig)
    | fields_of(TableOptions)
    | fields_of(AcceptRows)
    | fields_of(AddRecipient)
)


def advice(text: object) -> str:
    on_page = re.sub(r"`wheeltap ([a-z ]+)`", lambda m: ON_A_PAGE.get(m[1], m[0]), str(text))
    return FLAG.sub(lambda m: f"“{_FIELDS[m[1]].label}”" if m[1] in _FIELDS else m[0], on_page)
