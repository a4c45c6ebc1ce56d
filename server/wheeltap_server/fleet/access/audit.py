"""The record of who did what."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from wheeltap_edge.names import some_names
from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_server.api.operations import ListAudit
from wheeltap_server.api.views import AuditEntry
from wheeltap_server.fleet.storage.store import Store

_LONGEST_DETAILS = 20_000

# By action. A part in brackets is left out unless the details have all that it names.
SENTENCES = {
    "accept-incident": "accepted incident {incident}[ on {asset}] as normal[, as {regime}]",
    "accept-rows": "accepted rows of {asset}[ from {files}] as normal[, as {regime}]",
    "acknowledge": "acknowledged incident {incident}[ on {asset}]",
    "add-recipient": "had {recipient} told of incidents",
    "add-user": "added the user {user}[ as {role}]",
    "apply-assets": "added or changed {assets}",
    "approve-agents": "let agents in after a restore[: {agents}]",
    "cancel-job": "cancelled job {job}",
    "change-asset": "changed the settings of {asset}",
    "change-user": "changed the user {user}[ to {role}]",
    "close-incident": "closed incident {incident}[ on {asset}]",
    "confirm-incident": "confirmed incident {incident}[ on {asset}] as a fault[: {fault_name}]",
    "confirm-span": "confirmed a range of {asset} as a fault[: {fault_name}]",
    "create-api-token": "made an API token for {user}",
    "create-link": "made a sign-in link for {user}",
    "create-token": "made a join token for {agent}",
    "deploy": "got version {version} of {asset} from job {job}",
    "discard-surplus": "discarded what only {agent} had",
    "end-maintenance": "ended the maintenance of {asset}",
    "forget-name": "had {asset} forget the name {fault_name}",
    "forget-regime": "had {asset} forget {regime}",
    "found-asset": "found {asset} by the pattern {pattern}",
    "import-model": "imported a model for {asset}",
    "join": "joined[ from {address}]",
    "keep-surplus": "kept what only {agent} had",
    "plan-maintenance": "put {asset} in maintenance for {duration}",
    "promote": "promoted a version of {asset}[: version {version}]",
    "remove-asset": "removed {asset}",
    "remove-recipient": "removed the recipient {recipient}",
    "remove-user": "removed the user {user}",
    "revoke-agent": "revoked the agent {agent}",
    "revoke-user": "ended the sessions and tokens of {user}",
    "roll-back": "rolled {asset} back[ to version {version}]",
    "set-shadow": "changed the shadow of {asset}[ to version {version}]",
    "shelve": "shelved incident {incident}[ on {asset}][ for {duration}]",
    "sign-in": "signed in[ from {address}]",
    "train": "asked for a new model of {asset}[ from {files}]",
    "try-recipient": "sent a test to {recipient}",
    "tune-model": "changed the budget, limits or units of {asset}",
    "unacknowledge": "took back the acknowledgement of incident {incident}[ on {asset}]",
    "unshelve": "unshelved incident {incident}[ on {asset}]",
    "withdraw-fault": "withdrew confirmed fault {fault}",
}
_FLAGS = {"force": ", by force", "shadow": ", in shadow", "everywhere": ", everywhere"}


class Audit:
    def __init__(self, store: Store) -> None:
        self._store = store

    def note(
        self, actor: str, action: str, details: Mapping[str, object], refusal: str | None = None
    ) -> None:
        text = msgspec.json.encode(details).decode()[:_LONGEST_DETAILS]
        self._store.execute(
            "INSERT INTO audit VALUES (?, ?, ?, ?, ?)", wall_time(), actor, action, text, refusal
        )

    def find(self, query: ListAudit) -> list[AuditEntry]:
        tests, values = ["rowid < ?"], list[object]([query.before or 2**62])
        for column, text in (("actor", query.who), ("action || details", query.find)):
            for word in (text or "").split():
                tests.append(f"instr(lower({column}), lower(?))")
                values.append(word)
        if query.refused:
            tests.append("refusal IS NOT NULL")
        statement = f"SELECT rowid, * FROM audit WHERE {' AND '.join(tests)} ORDER BY rowid DESC"
        return [
            _entry(*row)
            for row in self._store.execute(f"{statement} LIMIT ?", *values, query.limit)
        ]


def _entry(
    id_: int, time: int, actor: str, action: str, text: str, refusal: str | None
) -> AuditEntry:
    try:
        details = msgspec.json.decode(text, type=dict[str, Any])
        words = _words(details)
        parts = re.split(r"[\[\]]", SENTENCES.get(action, action))
        said = (part for part in parts if set(re.findall(r"{(\w+)}", part)) <= words.keys())
        sentence = "".join(said).format_map(words)
        sentence += "".join(phrase for flag, phrase in _FLAGS.items() if details.get(flag))
    except msgspec.DecodeError:  # as the first release wrote some, or cut short
        words, sentence = {}, f"{action.replace('-', ' ')}: {text[:200]}"
    about = {name: word for name, word in words.items() if name in ("asset", "incident", "job")}
    return AuditEntry(to_datetime(time), actor, action, text, refusal, id_, sentence, about)


def _words(details: dict[str, Any]) -> dict[str, str]:
    words = {name: str(value) for name, value in details.items() if value}
    lists = {
        "agents": details.get("agents"),
        "assets": [
            each if isinstance(each, str) else each["config"]["name"]
            for each in details.get("assets", ())
        ],
        "files": [each["name"] for each in (details.get("files") or {}).get("uploads", ())],
    }
    words |= {name: some_names(names, str) for name, names in lists.items() if names}
    if len(lists["assets"] or ()) == 1:
        words["asset"] = words["assets"]
    return words
