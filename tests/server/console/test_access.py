"""Who gets in, and what each may do."""

import re
import ssl
import time

import pytest

from tests.support import staged_fleet as staged
from tests.support.console import LOOPBACK, Console, Visitor
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, HOUR, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api import users
from wheeltap_server.api import users as user_ops
from wheeltap_server.fleet.access.authority import Authority, Subject
from wheeltap_server.fleet.handlers.dispatch import FOR_ALL, HANDLERS
from wheeltap_server.fleet.settings import ConsoleSettings

PASSWORD = "flange gasket seventeen"
COMMANDS = [kind.name() for kind in FOR_ALL if issubclass(kind, ops.Command)]
PAGES = "/ /setup /assets/pump /assets/pump/chart /incidents /incidents.csv /timeline /jobs /audit"


def everything_stored(console):
    tables = "documents", "incidents", "faults", "audit"
    return console.run(
        lambda fleet: [fleet.store.execute(f"SELECT * FROM {table}").fetchall() for table in tables]
    )


def sign_in(console, name="kim", password=PASSWORD, **fields):
    visitor = Visitor(console.url)
    return visitor, visitor.post("/sign-in", {"user": name, "password": password} | fields)


def move_clock(monkeypatch, micros):
    for module in ("wheeltap_server.fleet.access.users", "wheeltap_server.console.visit"):
        monkeypatch.setattr(f"{module}.wall_time", lambda: wall_time() + micros)


def test_a_stranger_sees_and_changes_nothing(console):
    console.run(staged.add_asset, "pump", "gateway")
    before, stranger = everything_stored(console), Visitor(console.url)
    for answer in (
        *map(stranger.get, [*PAGES.split(), "/account", "/jobs/1", "/incidents/a/chart"]),
        *(stranger.post(f"/do/{name}", {}) for name in (*COMMANDS, "add-asset", "upload")),
    ):
        assert answer.status == 303
        assert answer.headers["Location"].startswith("/sign-in?")
    for name in (*(kind.name() for kind in FOR_ALL), "upload"):
        assert stranger.call(name).status == 401
    assert {stranger.get(path).status for path in ("/metrics", "/api/v1/incidents.csv")} == {401}
    assert everything_stored(console) == before


def test_a_viewer_can_change_nothing(console):
    console.run(staged.add_asset, "pump", "gateway")
    console.run(staged.report, incident := staged.incident("pump"))
    browser, program = console.signed_in("viewer"), console.with_token("viewer")
    before, fields = everything_stored(console), {"incident": incident.id}
    for name in (*COMMANDS, "add-asset", "upload"):
        assert browser.submit(f"/do/{name}", fields).status == 403
    for name in (*COMMANDS, "upload"):
        assert program.call(name, **fields).status == 403
    for path in (*PAGES.split(), f"/incidents/{incident.id}"):
        answer = browser.get(path)
        assert (answer.status, "/do/" in answer.text) == (200, False)
    assert everything_stored(console) == before
    assert list(console.fleet.settings.folder.uploads.iterdir()) == []

    console.signed_in("operator").submit("/do/acknowledge", fields)
    assert console.perform(ops.GetIncident(incident.id)).acknowledged_by == "operator (console)"


def test_not_even_an_operator_manages_users_over_http(console):
    browser, program = console.signed_in("operator"), console.with_token("operator")
    local = [kind.name() for kind in HANDLERS.keys() - FOR_ALL.keys()]
    assert "create-link" in local
    for name in local:
        assert program.call(name, user="operator").status == 404
        assert browser.submit(f"/do/{name}", {"user": "operator"}).status == 404


def test_a_form_from_elsewhere_is_refused(console):
    operator, other = console.signed_in("operator"), console.signed_in("operator")
    path, fields = "/do/create-token", {"agent": "gateway"}
    refused = [
        operator.post(path, fields),
        operator.post(path, fields | {"csrf": other.csrf}),
        operator.post(path, fields | {"csrf": "é"}),
        operator.submit(path, fields, Origin="http://127.0.0.1:1"),
        operator.submit(path, fields, Sec_Fetch_Site="same-site"),
        operator.post("/sign-out", {}),
    ]
    assert {answer.status for answer in refused} == {403}
    assert operator.get(path, **fields).status == 405
    assert operator.call("create-token", **fields).status == 401  # a cookie is no token
    assert console.perform(ops.ListAgents()) == []
    assert operator.submit(path, fields, Origin=console.url).status == 303
    assert len(console.perform(ops.ListAgents())) == 1


def test_a_password_signs_in_and_is_stored_nowhere(console):
    console.perform(users.AddUser("kim", "operator", PASSWORD))
    assert sign_in(console, password="flange gasket eighteen")[1].status == 403
    assert sign_in(console, name=PASSWORD)[1].status == 403
    visitor, answer = sign_in(console, back="/jobs")
    assert answer.headers["Location"] == "/jobs"
    assert re.search("HttpOnly.*SameSite=lax", answer.headers["Set-Cookie"])
    cookie = visitor.headers["Cookie"]
    stored = repr(everything_stored(console))
    assert PASSWORD not in stored
    assert cookie.partition("=")[2] not in stored
    assert "wrong password" in stored

    visitor.submit("/sign-out", {})
    assert Visitor(console.url, Cookie=cookie).get("/").status == 303


@pytest.mark.parametrize("back", ["//host.invalid", "https://host.invalid", "/\\host", "/\t/host"])
def test_no_redirect_leaves_the_console(console, back):
    answer = console.signed_in("operator").submit("/do/list-agents", {"back": back})
    assert re.fullmatch(r"/|/%\w\w.*", answer.headers["Location"])


def test_guessing_is_cut_short(console, monkeypatch):
    monkeypatch.setattr("wheeltap_server.console.throttle._FAILURES_A_MINUTE", 2)
    console.perform(users.AddUser("kim", "operator", PASSWORD))
    tries = PASSWORD, "a", PASSWORD, "b", PASSWORD
    statuses = [sign_in(console, password=each)[1].status for each in tries]
    assert statuses == [303, 403, 303, 403, 429]
    posing = Visitor(console.url).post("/sign-in", {"user": "kim"}, X_Forwarded_For="192.0.2.7")
    assert posing.status == 429


def test_a_link_works_once_and_lets_its_user_choose_a_password(console):
    path = console.link_for("operator").removeprefix(console.url)
    first, second = Visitor(console.url), Visitor(console.url)
    first.request("HEAD", path)
    assert (first.get(path).status, second.get(path).status) == (303, 403)
    elsewhere = console.signed_in("operator")
    first.submit("/account", {"password": "short", "again": "short"})
    assert "a password needs 12" in first.get("/account").text
    first.submit("/account", {"password": PASSWORD, "again": PASSWORD})
    assert (first.get("/").status, elsewhere.get("/").status) == (200, 303)

    first.submit("/account", {"password": "x" * 12, "again": "x" * 12, "current": "a guess"})
    assert "is wrong" in first.get("/account").text
    assert sign_in(console, "operator")[1].status == 303


def test_one_kind_of_secret_is_no_other(console):
    code = console.link_for("operator").partition("code=")[2]
    token = console.perform(users.CreateApiToken("operator"))
    assert Visitor(console.url, Authorization=f"Bearer {code}").get("/metrics").status == 401
    assert Visitor(console.url).get("/sign-in", code=token).status == 403


def test_an_unused_session_ends_and_a_used_one_lasts_a_month(console, monkeypatch):
    used, unused = console.signed_in("viewer"), console.signed_in("viewer")
    for hours in range(10, 30 * 24, 10):
        move_clock(monkeypatch, hours * HOUR)
        assert used.get("/jobs").status == 200
    assert unused.get("/jobs").status == 303
    move_clock(monkeypatch, 30 * DAY)
    assert used.get("/jobs").status == 303


def test_access_ends_with_the_token_the_role_or_the_user(console):
    browser, program = console.signed_in("operator"), console.with_token("operator")
    brief = console.perform(users.CreateApiToken("operator", "1ms"))
    time.sleep(0.01)
    assert Visitor(console.url, Authorization=f"Bearer {brief}").get("/metrics").status == 401
    console.perform(users.ChangeUser("operator", role="viewer"))
    assert program.call("create-token", agent="a").status == 403
    assert browser.submit("/do/create-token", {"agent": "a"}).status == 403
    console.perform(users.RemoveUser("operator"))
    console.perform(users.AddUser("operator", "operator"))
    assert (browser.get("/").status, program.get("/metrics").status) == (303, 401)


def test_a_session_outlives_a_restart(tmp_path):
    with Console(tmp_path) as console:
        visitor = console.signed_in("viewer")
    port = int(console.url.rpartition(":")[2])
    with Console(tmp_path, ConsoleSettings(LOOPBACK._replace(port=port))):
        assert visitor.get("/jobs").status == 200


def test_every_answer_carries_the_content_policy(console):
    visitor = console.signed_in("viewer")
    for path in ("/", "/nowhere", "/static/live.js", "/api/v1/list-assets", "/healthz"):
        policy = visitor.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert not re.search(r"unsafe|\*|:", policy)


def test_an_oversized_form_is_refused(console):
    assert sign_in(console, password="x" * 70_000)[1].status == 413


def test_a_sites_own_certificate_is_served(tmp_path):
    own = Authority(tmp_path / "ca.pem").issue(Subject("server", "site"), hosts=["127.0.0.1"])
    (tmp_path / "site.pem").write_bytes(own.own_pem)
    with Console(tmp_path / "server", ConsoleSettings(LOOPBACK, tmp_path / "site.pem")) as console:
        visitor = Visitor(console.url, ssl.create_default_context(cadata=own.ca_pem.decode()))
        answer = visitor.get(console.link_for("viewer").removeprefix(console.url))
    assert "; Secure" in answer.headers["Set-Cookie"]
    with pytest.raises(WheeltapError, match="give a PEM certificate"):
        Console(tmp_path / "other", ConsoleSettings(LOOPBACK, tmp_path / "none.pem")).__enter__()


def test_every_operation_has_a_handler_and_only_those_on_users_are_kept_from_http():
    kinds = {*ops.Query.__subclasses__(), *ops.Command.__subclasses__()}
    assert HANDLERS.keys() == kinds
    assert FOR_ALL.keys() == {kind for kind in kinds if kind.__module__ != user_ops.__name__}
