"""A small plant's flows and requests as Zeek logs them, and models of it without networks."""

import numpy as np

from tests.support.traffic import START, as_records
from wheeltap_edge.families.records.spec import Endpoints, RecordSpec
from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.manifest import Manifest, Regime, Step
from wheeltap_proto.model import Model
from wheeltap_server.learn.records.baseline_config import BaselineConfig
from wheeltap_server.learn.records.conversations import learn_baseline

HOUR = 3600
LATER = START + 24 * HOUR
EVENT, END = LATER + 600, LATER + 3 * HOUR
CLOCK, HMI, LAPTOP, NEW = (f"192.0.2.{host}" for host in (1, 10, 12, 66))
PLC, OTHER_PLC, OUTSIDE = "192.0.2.101", "192.0.2.102", "203.0.113.9"


def every(period, start=EVENT, end=END):
    return np.arange(start, end, period).tolist()


def ends(time, source, target, port, source_port=50000):
    names = "ts", "id.orig_h", "id.resp_h", "id.resp_p", "id.orig_p"
    return dict(zip(names, (time, source, target, port, source_port), strict=True)) | {"uid": "C1"}


def flow(time, source, target, port=502, *, sent=300, received=300, **others):
    return ends(time, source, target, port) | {
        "proto": "tcp",
        "conn_state": "SF" if received else "S0",
        "duration": 0.01,
        "orig_pkts": 5,
        "orig_ip_bytes": sent,
        "resp_pkts": 5 if received else 0,
        "resp_ip_bytes": received,
        **others,
    }


def request(time, source=HMI, target=OTHER_PLC, func="READ_HOLDING_REGISTERS", **others):
    asked = {"func": func, "unit": 1, "address": 0, "quantity": 10}
    return ends(time, source, target, 502) | asked | others


def usual(start=LATER, end=END):
    """The HMI connects to one PLC for each poll, and keeps a connection to the other open."""
    return [
        *(flow(time, HMI, PLC) for time in every(20, start, end)),
        *(request(time) for time in every(10, start, end)),
        *(request(time, func="WRITE_SINGLE_COIL", quantity=1) for time in every(1500, start, end)),
        *(flow(time, LAPTOP, CLOCK, 123, proto="udp") for time in every(30, start, end)),
    ]


def logged(lines):
    return as_records(sorted(lines, key=lambda line: line["ts"] + line.get("duration", 0)))


def model_of(lines):
    where = Endpoints(source="source", destination="destination", port="port")
    baselines = {"plant": learn_baseline([logged(lines)], where, BaselineConfig())}
    spec = RecordSpec(fields=(), endpoints=where, baselines=baselines).stored()
    regimes, lineage = (Regime("plant", 1),), (Step(action="train", regimes=("plant",)),)
    return Model.build(Manifest(kind="records", spec=spec, regimes=regimes, lineage=lineage), b"")


def incidents_of(model, lines, **asset):
    detector = open_detector(model, AssetConfig(name="net", **asset))
    reports = detector.feed(logged(lines)).incidents + detector.finish().incidents
    return list({report.id: report for report in reports}.values())
