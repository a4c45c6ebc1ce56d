"""Coverage-guided fuzzing of the parsers, with atheris: `make bench-fuzz ARGS="tables"`.

Any exception but a refusal is a finding, and so is an input that takes 20 s or 2 GB. The input is
saved as crash-*, timeout-* or oom-* in the working folder.
"""

import argparse
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wheeltap_edge", "wheeltap_server", "wheeltap_proto"]):
    from tests.support.forms import file_forms
    from tests.support.history import pump
    from tests.support.nested import NESTED
    from tests.support.payloads import ISO, decoder, message
    from tests.support.shapes import payload_shapes
    from wheeltap_edge.families.signals.off_condition import OffCondition
    from wheeltap_edge.readings import pack, unpack
    from wheeltap_proto.errors import WheeltapError
    from wheeltap_proto.times import parse_duration
    from wheeltap_server.tables.options import TableOptions
    from wheeltap_server.tables.reading import read_table

RUN = pump(4, seed=1)
GATEWAYS = [json.dumps(make(ISO, 31.8)).encode() for make in NESTED.values()]
PART = b"\n\n"  # between the messages of one input
KINDS = ("NBIRTH/n", "DBIRTH/n/d", "DDATA/n/d", "DDEATH/n/d", "NDEATH/n")
TOPICS = ("plant/a", "plant/b", "tele/a/SENSOR", *(f"spBv1.0/g/{kind}" for kind in KINDS))
OPTIONS = (
    TableOptions(),
    TableOptions(kind="signals", timezone="Europe/Berlin"),
    TableOptions(kind="records", label="flow", label_is_optional=True),
    TableOptions(kind="signals", label="amps", label_is_optional=True, decimal="comma"),
    TableOptions(asset_column="unit"),
)


def check(reader, messages):
    """Twice, so that what the first pass has learned is used."""
    for _ in range(2):
        if (readings := reader.decode(messages).readings) is not None:
            assert len(unpack(pack(readings))) == len(readings)
        reader.restore(reader.snapshot())


def payloads(data):
    """The first byte of each message chooses its topic."""
    sent = [message(part[1:], TOPICS[part[0] % len(TOPICS)]) for part in data.split(PART) if part]
    for kind in ("signals", "records"):
        check(decoder("#", kind=kind, rebirth=True, timezone="Europe/Berlin"), sent)


def payload_seeds():
    def part(topic, payload):
        kinds = [
            at for at, known in enumerate(TOPICS) if known.split("/")[2:3] == topic.split("/")[2:3]
        ]
        text = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        return bytes(kinds[:1] or [0]) + (text if isinstance(text, bytes) else text.encode())

    streams = (stream for _, stream in payload_shapes(RUN).values())
    shapes = [PART.join(part(*sent) for sent in stream[:3]) for stream in streams]
    return [*shapes, *(b"\0" + each for each in GATEWAYS)]


def logs(data):
    check(decoder("#", kind="records"), [message(part) for part in data.split(PART)])


def log_seeds():
    ends = {"id.orig_h": "192.0.2.5", "id.orig_p": 5, "id.resp_h": "192.0.2.9", "id.resp_p": 502}
    start = {"ts": 1767340800.25, "uid": "Cx1", **ends}
    zeek = [
        start | {"proto": "tcp", "service": "modbus", "conn_state": "SF", "resp_pkts": 2},
        start | {"unit": 1, "func": "WRITE_SINGLE_REGISTER", "address": 7, "quantity": 1},
        start | {"fc_request": "OPERATE", "fc_reply": "RESPONSE"},
        start | {"rosctr_name": "Job-Request", "function_name": "Write Variable"},
        start | {"direction": "request", "cip_service": "Set Attribute Single", "class_id": "0x04"},
    ]
    tabbed = ("#fields\t" + "\t".join(e) + "\n" + "\t".join(map(str, e.values())) for e in zeek)
    eve = {"timestamp": ISO, "flow_id": 7, "src_ip": "192.0.2.5", "dest_ip": "::1", "proto": "TCP"}
    flow = {"start": ISO, "end": ISO, "pkts_toclient": 2, "state": "closed"}
    events = [
        eve | {"event_type": "flow", "flow": flow, "tcp": {"tcp_flags_ts": "1b"}},
        eve | {"event_type": "modbus", "modbus": {"request": {"function_raw": 6, "unit_id": 1}}},
        eve
        | {"event_type": "dnp3", "dnp3": {"type": "request", "application": {"function_code": 5}}},
    ]
    return [text.encode() for text in (*tabbed, *map(json.dumps, zeek + events))]


def tables(data):
    """The first byte chooses the options."""
    path = Path(SCRATCH.name, "table")
    path.write_bytes(data[1:])
    with suppress(WheeltapError):
        dataset = read_table(path, OPTIONS[data[0] % len(OPTIONS) if data else 0])
        assert dataset.labels is None or len(dataset.labels) == len(dataset.readings) > 0


def table_seeds():
    texts = [
        form for name, form in file_forms(RUN).items() if name.endswith(("sv", "json", "jsonl"))
    ]
    stacked = b",SN 1,SN 2\n,flow,amps\n,Analog,Analog\ndd.MM.yyyy,l/s,A\n02.01.2026 08:00,1,2\n"
    fleet = b"time,unit,temp\n" + b"".join(b"08:0%d,%d,1.5\n" % divmod(n, 3) for n in range(9))
    forms = [*texts, *GATEWAYS, stacked, fleet]
    runs = b"unit,cycle,temp\n" + b"".join(b"%d,%d,1.5\n" % divmod(n, 4) for n in range(8))
    seeds = [bytes([at % len(OPTIONS)]) + form for at, form in enumerate(forms)]
    return [*seeds, *(bytes([len(OPTIONS) - 1]) + form for form in (fleet, runs))]


def conditions(data):
    text = data.decode(errors="replace")
    with suppress(WheeltapError):
        parse_duration(text)
    with suppress(WheeltapError):
        assert len(OffCondition(text, RUN.names).holds(RUN.values)) == len(RUN)


def condition_seeds():
    return [b"amps < 1", b"'flow' >= -1,5e3 and amps != off or pressure = 2", b"1.5h"]


TARGETS = {
    "payloads": (payloads, payload_seeds),
    "logs": (logs, log_seeds),
    "tables": (tables, table_seeds),
    "conditions": (conditions, condition_seeds),
}
SCRATCH = tempfile.TemporaryDirectory()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--corpus", type=Path, help="keeps what was found for the next run")
    arguments, more = parser.parse_known_args()
    target, seeds = TARGETS[arguments.target]
    corpus = arguments.corpus or Path(SCRATCH.name, "corpus")
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={arguments.seconds}", "-timeout=20", "-rss_limit_mb=2048"]
    atheris.Setup([sys.argv[0], *limits, *more, str(corpus)], target)
    atheris.Fuzz()
