"""Who is told of what, and when."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.support import staged_fleet as staged
from tests.support.console import ask
from tests.support.webhook import receiver
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import MINUTE, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api.recipients import AddRecipient, ListRecipients, TryRecipient
from wheeltap_server.fleet.notifications import messages
from wheeltap_server.fleet.notifications.people import Notifier

URL = "mailto://kim:hush@127.0.0.1:1?from=wheeltap@plant.test&to=kim@plant.test"


@pytest.fixture
def recipient(fleet, monkeypatch):
    """Adds one, and returns a function that lets minutes pass and gives the titles then sent."""
    sent = []
    monkeypatch.setattr(messages, "send", lambda url, message: sent.append(message.title))
    for name in ("pump", "fan"):
        staged.add_asset(fleet, name, "gateway")

    def add(**rule):
        ask(fleet, AddRecipient("kim", URL, **rule))
        notifier = Notifier(fleet, fleet.people.records["kim"])

        def told(minutes=0):
            sent.clear()
            fleet.uptime._at_start += minutes * MINUTE
            fleet.incidents.wake()
            asyncio.run(notifier._tell_of_disk())
            asyncio.run(notifier._tell_of_incidents())
            return list(sent)

        return told

    return add


def test_only_the_chosen_severities_and_assets_are_told(fleet, recipient):
    told = recipient(assets=("p*",))
    slight = staged.incident("pump", severity="low")
    staged.report(fleet, slight, staged.incident("fan", severity="high"))
    assert told() == []
    staged.report(fleet, replace(slight, revision=2, severity="medium"))
    assert told() == ["Medium: 1 incident on pump"]
    staged.report(fleet, replace(slight, revision=3, severity="medium"))
    assert told(60) == []
    staged.report(fleet, replace(slight, revision=4, state="closed"))
    assert (told(), told(60)) == (["Ended on pump"], [])


def test_repeats_are_held_back_and_then_told_together_unless_graver(fleet, recipient):
    told = recipient()
    staged.report(fleet, staged.incident("pump", 0, lasted=1))
    assert told() == ["Medium: 1 incident on pump"]
    staged.report(fleet, *(staged.incident("pump", n, lasted=1) for n in range(1, 9)))
    assert (told(14), told(1)) == ([], ["Medium: 8 incidents on pump"])
    staged.report(fleet, staged.incident("pump", 9, severity="high"), staged.incident("fan"))
    assert told() == ["High: 2 incidents on pump, fan"]


def test_a_second_recipient_hears_only_of_what_nobody_acknowledged(fleet, recipient):
    told = recipient(after="10m")
    staged.report(fleet, seen := staged.incident("fan"), staged.incident("pump"))
    assert (told(), told(9)) == ([], [])
    ask(fleet, ops.Acknowledge(seen.id))
    assert told(1) == ["Medium: 1 incident on pump, not acknowledged"]


def test_maintenance_and_shelving_are_honoured_until_they_end(fleet, recipient):
    told = recipient()
    ask(fleet, ops.PlanMaintenance("fan", "1h"))
    until = fleet.assets.records["fan"].maintenance_until(wall_time())
    staged.report(
        fleet, staged.incident("fan"), staged.incident("fan", 1, lasted=1), quiet_until=until
    )
    staged.report(fleet, shelved := staged.incident("pump"))
    ask(fleet, ops.Shelve(shelved.id))
    assert told() == []
    ask(fleet, ops.EndMaintenance("fan"))
    assert told() == ["Medium: 1 incident on fan"]
    ask(fleet, ops.Unshelve(shelved.id))
    assert told() == ["Medium: 1 incident on pump"]


def test_people_hear_once_that_the_server_can_store_nothing(fleet, recipient):
    told = recipient()
    fleet.store._failure, fleet.store._failed_at = "its disk is full", float("inf")
    assert (told(), told()) == (["The server stores no incidents"], [])


def test_a_url_is_checked_and_never_shown(fleet):
    for wrong in ("kim@plant.test", f"{URL} {URL}"):
        with pytest.raises(WheeltapError, match="not one address of a service"):
            ask(fleet, AddRecipient("kim", wrong))
    with pytest.raises(WheeltapError, match="there is no asset 'pmup'"):
        ask(fleet, AddRecipient("kim", URL, assets=("pmup",)))
    ask(fleet, AddRecipient("kim", URL))
    assert "hush" not in repr([ask(fleet, ListRecipients()), ask(fleet, ops.ListAudit())])


def test_a_url_makes_the_server_send_none_of_its_files(fleet, tmp_path):
    (tmp_path / "private.json").write_text('{"secret": "of the server"}')
    with receiver() as hook:
        teams = f"workflow://127.0.0.1:{hook.server_port}/flow/signature"
        with pytest.raises(WheeltapError):  # noqa: PT012  (either step may refuse it)
            ask(fleet, AddRecipient("kim", f"{teams}?template={tmp_path}/private.json"))
            ask(fleet, TryRecipient("kim"))
        assert hook.requests == []
