import asyncio
import hmac
import ssl
import time
from contextlib import closing, suppress

import pytest
from msgspec.structs import replace

from tests.support.console import open_fleet
from tests.support.staged_fleet import incident, report
from tests.support.waiting import free_port
from tests.support.webhook import receiver
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import HOUR, wall_time
from wheeltap_server.fleet.access.authority import Authority, Subject
from wheeltap_server.fleet.settings import WebhookSettings


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(
        "wheeltap_server.fleet.notifications.delivery.Backoff.next_wait", lambda _: 0.01
    )
    monkeypatch.setattr("wheeltap_server.fleet.notifications.delivery.POLL_SECONDS", 0.01)


def fleet_for(folder, *urls, **settings):
    return open_fleet(folder, webhooks=WebhookSettings(urls, **settings))


def deliver_until(fleet, is_done):
    async def deliver():
        tasks = [asyncio.create_task(hook.keep_delivering()) for hook in fleet.deliveries]
        async with asyncio.timeout(30):
            while not is_done():
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)  # time to send what should not be sent
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    with fleet.store.transaction():  # as housekeeping does
        fleet.incidents.wake()
    asyncio.run(deliver())


def heard(hook):
    return [(each["asset"], each["state"]) for each in hook.accepted]


def ended(opened):
    return replace(opened, revision=2, state="closed")


def test_incidents_are_signed_retried_and_sent_nowhere_else(tmp_path, monkeypatch, caplog):
    with receiver(500, 307, 429) as hook, receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        url = hook.url.replace("//", "//kim:p%40ss@") + "?key=hush"
        fleet = fleet_for(tmp_path, url, secret="shared")
        report(fleet, incident("pump"), incident("fan"))
        deliver_until(fleet, lambda: len(hook.accepted) == 2)
    assert heard(hook) == [("pump", "open"), ("fan", "open")]
    assert [path for path, _, _ in hook.requests] == ["/hook?key=hush"] * 5
    assert proxy.requests == []
    _, headers, body = hook.requests[-1]
    assert (
        headers["X-Wheeltap-Signature"] == f"sha256={hmac.digest(b'shared', body, 'sha256').hex()}"
    )
    assert headers["Authorization"] == "Basic a2ltOnBAc3M="
    assert "status 307" in caplog.text
    assert not any(secret in caplog.text for secret in ("hush", "p%40ss", "/hook"))
    assert fleet.deliveries[0].outage.problem is None


def test_delivery_goes_on_where_it_stopped_after_both_ends_were_down(tmp_path):
    with closing((fleet := fleet_for(tmp_path)).store), fleet.store.transaction():
        report(fleet, incident("before the webhook"))
    port = free_port()
    url = f"http://127.0.0.1:{port}/hook"
    with closing((fleet := fleet_for(tmp_path, url)).store):
        with receiver(port=port) as hook:
            report(fleet, incident("first"))
            deliver_until(fleet, lambda: hook.accepted)
        assert heard(hook) == [("first", "open")]
        report(fleet, *(incident(f"pump-{n}") for n in range(250)))
        deliver_until(fleet, lambda: fleet.deliveries[0].outage.problem)
        assert "cannot be reached" in fleet.deliveries[0].outage.problem
    with receiver(port=port) as hook:
        deliver_until(fleet_for(tmp_path, url), lambda: len(hook.accepted) >= 250)
    assert heard(hook) == [(f"pump-{n}", "open") for n in range(250)]


def test_a_dead_webhook_or_a_refused_incident_holds_up_no_other(tmp_path):
    with receiver(400, 400, 400) as hook:
        fleet = fleet_for(tmp_path, f"http://127.0.0.1:{free_port()}", hook.url)
        report(fleet, incident("refused"), incident("pump"))
        deliver_until(fleet, lambda: hook.accepted)
    assert heard(hook) == [("pump", "open")]


def test_quiet_times_are_kept(tmp_path):
    brief, lasting, shelved = map(incident, ("brief", "lasting", "shelved"))
    with receiver() as hook:
        fleet, until = fleet_for(tmp_path, hook.url), wall_time() + HOUR
        report(fleet, brief, ended(brief), lasting, quiet_until=until)
        report(fleet, shelved)
        deliver_until(fleet, lambda: hook.accepted)
        fleet.incidents.shelve(fleet.incidents.get(shelved.id), until)
        report(fleet, replace(shelved, revision=2))
        deliver_until(fleet, lambda: True)
        report(fleet, replace(ended(shelved), revision=3))
        deliver_until(fleet, lambda: len(hook.accepted) >= 2)
        assert heard(hook) == [("shelved", "open"), ("shelved", "closed")]

        time.sleep(0.001)
        for asset in ("brief", "lasting"):
            fleet.incidents.end_quiet(asset, until, wall_time())
        deliver_until(fleet, lambda: len(hook.accepted) >= 3)
    assert heard(hook)[2:] == [("lasting", "open")]


def test_a_receivers_certificate_must_be_trusted(tmp_path):
    own = Authority(tmp_path / "authority.pem").issue(
        Subject("server", "hook"), hosts=["127.0.0.1"]
    )
    (tmp_path / "own.pem").write_bytes(own.own_pem)
    (tmp_path / "ca.pem").write_bytes(own.ca_pem)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "own.pem")
    with receiver(tls=tls) as hook:
        report(wary := fleet_for(tmp_path / "wary", hook.url), incident("secret"))
        deliver_until(wary, lambda: wary.deliveries[0].outage.problem)
        report(
            told := fleet_for(tmp_path / "told", hook.url, ca=tmp_path / "ca.pem"), incident("fan")
        )
        deliver_until(told, lambda: hook.accepted)
    assert "certificate verify failed" in wary.deliveries[0].outage.problem
    assert heard(hook) == [("fan", "open")]


@pytest.mark.parametrize("url", ["host/path", "file:///a", "http://", "http://a:b", "http://a/b c"])
def test_a_bad_url_is_refused_at_the_start(tmp_path, url):
    with pytest.raises(WheeltapError, match="is not a URL"):
        fleet_for(tmp_path, url)
