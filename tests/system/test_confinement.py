"""With every feature on, nothing unasked for is dialled, listened on, published or logged."""

import sys

import pytest

from tests.support import every_feature
from tests.support.namespaces import OWN_ADDRESS, beyond_loopback, endpoints_in, isolated_and_traced
from tests.support.processes import run

pytestmark = pytest.mark.long

CONFIGURED = {(OWN_ADDRESS, port) for port in every_feature.PORTS}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confinement")
    command = sys.executable, "-m", every_feature.__name__, folder
    result = run(*isolated_and_traced(folder / "trace"), *command)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder


def test_only_what_was_configured_is_dialled_or_listened_on(day):
    dialled, listening = endpoints_in(day / "trace")
    for endpoints in (dialled, listening):
        assert {each for each in endpoints if beyond_loopback([each[0]])} == CONFIGURED
    # On loopback, Ray's processes talk to each other, and to nothing else such as a resolver.
    assert {port for _, port in dialled} <= {port for _, port in listening}


def test_nothing_is_published_to_the_plants_topics(day):
    assert set((day / "topics").read_text().splitlines()) == {
        "plant/pump",  # the readings themselves
        "wheeltap/agents/gateway/status",
        *(f"wheeltap/assets/pump/{kind}" for kind in ("incident", "score", "state")),
    }


def test_no_secret_is_logged(day):
    logs = "".join(log.read_text() for log in day.rglob("*.log"))
    assert "joined the server" in logs
    for secret in (every_feature.SECRET, "wt1.", "PRIVATE KEY"):
        assert secret not in logs
