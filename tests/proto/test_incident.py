import msgspec
import pytest
from msgspec.structs import replace

from wheeltap_proto.incident import Incident

FIRST_RELEASE = {
    "id": "1",
    "revision": 1,
    "asset": "a",
    "state": "open",
    "start": "2026-01-02T08:00:00Z",
}


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        ({"kind": "data"}, "medium"),
        ({"kind": "data", "severity": "low"}, "low"),
        ({"kind": "traffic", "peak_score": 90}, "medium"),
        ({"kind": "process", "peak_score": 1.5}, "medium"),
        ({"kind": "process", "peak_score": 9}, "high"),
    ],
)
def test_every_incident_has_a_severity(fields, severity):
    incident = msgspec.convert(FIRST_RELEASE | fields, Incident)
    assert msgspec.to_builtins(incident)["severity"] == severity


def test_a_fault_that_grows_gross_becomes_high():
    incident = msgspec.convert(FIRST_RELEASE | {"kind": "process", "peak_score": 2}, Incident)
    assert replace(incident, peak_score=6).severity == "high"
