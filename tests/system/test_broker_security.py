"""The agent against a Mosquitto that asks for TLS, passwords and certificates."""

import json
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.certificates import Certificates, write_passwords
from tests.support.mosquitto import Mosquitto
from tests.support.processes import Agent, latest_state
from tests.support.pump import new_pump, send, with_faults
from tests.support.waiting import eventually, free_port, program, unavailable
from wheeltap_edge.mqtt.broker import BrokerOptions, connected
from wheeltap_proto.errors import WheeltapError

PASSWORD = "c0rrect horse/battery#staple"
ACCESS = """
user gateway
topic read plant/#
topic readwrite wheeltap/#
user deaf
topic readwrite wheeltap/#
user mute
topic read #
"""


class GuardedBroker(Mosquitto):
    """Its first listener is open, for the test's own client."""

    def __init__(self, folder):
        self.certificates = Certificates(folder)
        certificate, key = self.certificates.issue("broker", "127.0.0.1")
        (folder / "access").write_text(ACCESS)
        passwords = write_passwords(folder, gateway=PASSWORD, deaf=PASSWORD, mute=PASSWORD)
        tls = f"cafile {self.certificates.ca}\ncertfile {certificate}\nkeyfile {key}"
        users = f"password_file {passwords}\nacl_file {folder}/access"
        self.urls, settings = {}, "allow_anonymous true"
        for name, scheme, lines in (
            ("tls", "mqtts", f"{tls}\n{users}"),
            ("certificates", "mqtts", f"{tls}\nrequire_certificate true\nallow_anonymous true"),
            ("ws", "ws", f"protocol websockets\nsocket_domain ipv4\n{users}"),
            ("wss", "wss", f"protocol websockets\nsocket_domain ipv4\n{tls}\n{users}"),
        ):
            port = free_port()
            self.urls[name] = f"{scheme}://127.0.0.1:{port}"
            settings += f"\nlistener {port} 127.0.0.1\n{lines}"
        super().__init__(folder, settings)
        configuration = folder / "mosquitto.conf"
        configuration.write_text(f"per_listener_settings true\n{configuration.read_text()}")

    def allow(self, lines):
        (self.folder / "access").write_text(ACCESS + lines)
        self._process.send_signal(signal.SIGHUP)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with GuardedBroker(tmp_path_factory.mktemp("guarded")) as broker:
        yield broker


@pytest.fixture
def agent_for(pump_model, tmp_path):
    def agent(asset, url, *options, password=PASSWORD):
        watch = "--model", pump_model, "--asset", asset, "--topic", f"plant/{asset}"
        return Agent(tmp_path / asset, url, *watch, *options, WHEELTAP_BROKER_PASSWORD=password)

    return agent


def signed_in(guarded, user):
    return "--broker-ca", guarded.certificates.ca, "--broker-user", user


@pytest.mark.parametrize("listener", ["tls", "certificates", "ws", "wss"])
def test_the_agent_scores_and_reports_through(listener, guarded, agent_for):
    certificate, key = guarded.certificates.issue("gateway")
    options = {
        "certificates": ("--broker-cert", certificate, "--broker-key", key),
        "wss": ("--mqtt-version", "5"),
    }.get(listener, ())
    trust = () if listener == "ws" else ("--broker-ca", guarded.certificates.ca)
    client, samples = guarded.client(f"wheeltap/assets/{listener}/#"), with_faults(new_pump())
    url = guarded.urls[listener]
    with agent_for(listener, url, "--broker-user", "gateway", *trust, *options) as agent:
        latest_state(client, listener, problems=[])
        send(client, samples, f"plant/{listener}")
        eventually(lambda: "closed" in [each["state"] for each in client.json("+/+/+/incident")])
        latest_state(client, listener, received=len(samples), problems=[])
    assert PASSWORD not in agent.log


def test_a_wrong_password_is_logged_without_the_password(guarded, agent_for):
    url = guarded.urls["tls"].replace("//", "//gateway:wr0ng@")
    with agent_for("pump", url, "--broker-ca", guarded.certificates.ca, password="") as agent:
        agent.wait_for_log("refused the connection (Not authorized): check the user and password")
    assert "wr0ng" not in agent.log


def test_a_missing_client_certificate_is_logged(guarded, agent_for):
    with agent_for("pump", guarded.urls["certificates"], *signed_in(guarded, "gateway")) as agent:
        agent.wait_for_log("client certificate")


def test_what_an_access_list_denies_in_silence_is_reported(guarded, agent_for):
    client, url = guarded.client("wheeltap/assets/deaf/state"), guarded.urls["tls"]
    with ExitStack() as running:
        deaf, mute = (
            running.enter_context(agent_for(user, url, *signed_in(guarded, user)))
            for user in ("deaf", "mute")
        )
        latest_state(client, "deaf", received=0)
        send(client, new_pump().samples(5), "plant/deaf")
        mute.wait_for_log("incidents may not reach subscribers")
        [problem] = eventually(lambda: client.json()[-1]["problems"])
    assert "check the name plant/deaf" in problem
    assert "this user may read it" in deaf.log
    assert "may not reach subscribers" not in deaf.log


def test_an_incident_that_an_mqtt_5_broker_refuses_waits_until_it_is_allowed(guarded, agent_for):
    client = guarded.client("wheeltap/assets/held/incident")
    options = *signed_in(guarded, "mute"), "--mqtt-version", "5"
    with agent_for("held", guarded.urls["tls"], *options) as agent:
        agent.wait_for_log("the broker refuses this agent's messages (Not authorized)")
        send(client, with_faults(new_pump()), "plant/held")
        agent.wait_for_log("held: closed")
        assert client.messages == []
        guarded.allow("topic write wheeltap/assets/held/#\n")
        eventually(lambda: {"open", "closed"} <= {each["state"] for each in client.json()})


def test_a_subscription_that_the_broker_refuses_is_logged(agent_for, tmp_path):
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)
    access = {"publishClientSend": True, "publishClientReceive": True, "subscribe": False}
    (tmp_path / "rules.json").write_text(json.dumps({"defaultACLAccess": access}))
    settings = (
        f"allow_anonymous true\nplugin {plugin or unavailable('Mosquitto lacks its plugin')}\n"
        f"plugin_opt_config_file {tmp_path}/rules.json"
    )
    with (
        Mosquitto(tmp_path / "mosquitto", settings) as broker,
        agent_for("pump", broker.url, password="") as agent,
    ):
        agent.wait_for_log("the broker denied the subscription to plant/pump")


def assert_refused(reason, url, **options):
    with pytest.raises(WheeltapError, match=reason), connected(BrokerOptions(url, **options)):
        pass


def test_a_broker_is_not_trusted_under_another_ca_or_name(guarded, tmp_path):
    other, url = Certificates(tmp_path), guarded.urls["tls"]
    other.issue("broker", "127.0.0.1")
    assert_refused("is not trusted", url, ca=other.ca)
    assert_refused("is not trusted", url)
    by_name = url.replace("127.0.0.1", "localhost")
    assert_refused("Hostname mismatch", by_name, ca=guarded.certificates.ca)


def test_a_key_that_cannot_be_used_is_named(guarded, tmp_path):
    (certificate, key), locked = guarded.certificates.issue("gateway"), tmp_path / "locked.key"
    encrypt = "pkey", "-in", key, "-out", locked, "-aes256", "-passout", "pass:secret"
    subprocess.run([program("openssl"), *encrypt], check=True)
    url = guarded.urls["certificates"]
    assert_refused("is encrypted", url, certificate=certificate, key=locked)
    assert_refused("name PEM files", url, certificate=certificate, key=tmp_path / "none")


@pytest.mark.parametrize(
    ("reason", "url", "options"),
    [
        ("in its password", "mqtt://user:12#secret@127.0.0.1", {}),
        ("not a URL", "mqtt://user:secret/12@127.0.0.1", {}),
        ("no user", "mqtt://127.0.0.1", {"password": "secret"}),
        ("needs its certificate", "mqtts://127.0.0.1", {"key": Path("key")}),
        ("need TLS", "mqtt://user:secret@127.0.0.1", {"ca": Path("ca")}),
    ],
)
def test_settings_that_would_be_ignored_or_leak_are_refused(reason, url, options):
    with pytest.raises(WheeltapError, match=reason) as refusal:
        BrokerOptions(url, **options)
    assert "secret" not in str(refusal.value)
