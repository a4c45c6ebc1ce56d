"""Payloads that other implementations encoded: pysparkplug 0.6.1 and influxdb-client 1.50.0."""

from tests.support.payloads import TIME, decoder, message, read, rows
from wheeltap_edge.readings import BAD

NBIRTH = (
    "08faf1e1edb73312120a05626453657118faf1e1edb7332004580312210a144e6f646520436f6e74726f6c2f5265"
    "626972746818faf1e1edb733200b70001800"
)
DBIRTH = (
    "08faf1e1edb73312160a04466c6f77100118faf1e1edb7332009650000fe4112160a0753756374696f6e100218fa"
    "f1e1edb7332002500512180a05546f74616c100318faf1e1edb73320075080d0acf30e121d0a0544726966741004"
    "18faf1e1edb733200458feffffffffffffffff0112140a045472696d100518faf1e1edb733200150ff0112160a07"
    "52756e6e696e67100618faf1e1edb733200b7001121a0a0454656d70100718faf1e1edb733200a69cdcccccccc0c"
    "46401801"
)
# By alias and without types: Suction is -7, Temp is null, and Flow has a value from history.
DDATA = (
    "08e2f9e1edb733120d100218e2f9e1edb73350f9ff03120b100718e2f9e1edb73338011210100118d2abe1edb733"
    "2801650000803f1802"
)
NDEATH = "120b0a05626453657120045803"


def test_a_sparkplug_session():
    sent = [
        ("NBIRTH/gw1", NBIRTH),
        ("DBIRTH/gw1/pump7", DBIRTH),
        ("DDATA/gw1/pump7", DDATA),
        ("NDEATH/gw1", NDEATH),
    ]
    decoded = decoder("spBv1.0/Mill/#").decode(
        [message(bytes.fromhex(payload), f"spBv1.0/Mill/{topic}") for topic, payload in sent]
    )
    born = {
        "Flow": 31.75,
        "Suction": 5,
        "Total": 4e9,
        "Drift": -2,
        "Trim": -1,
        "Running": 1,
        "Temp": 44.1,
    }
    assert rows(decoded) == [
        (TIME, born),
        (TIME + 1_000_000, born | {"Suction": -7, "Temp": BAD}),
        (TIME + 1_000_001, dict.fromkeys(born, BAD)),
    ]
    assert not decoded.rejected


def test_line_protocol_with_every_escape():
    line = (
        "pump\\ house\\,1,area=Line\\ 2\\,a\\=b a\\=b\\,c=-41i,big=1.5e+22,flow\\ rate=31.8,"
        'note="say \\"hi\\", x=1\n\\\\",running=true 1767340800250000000'
    )
    values = {"a=b,c": -41, "big": 1.5e22, "flow rate": 31.8, "note": BAD, "running": 1}
    assert read(line) == [(TIME, values)]
