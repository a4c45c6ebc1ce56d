"""Flow logs: a real capture on a live agent, the cost of a flow, and memory under attack."""

import gc
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from tests.benchmarks.papers.intrusions import find
from tests.benchmarks.papers.results import parse_options, print_table
from tests.support.mosquitto import Mosquitto
from tests.support.processes import Agent, latest_state
from tests.support.site import model_of, request
from tests.support.traffic import (
    START,
    as_dataset,
    as_lines,
    as_records,
    first,
    labelled_model,
    unlabelled_model,
)
from tests.support.waiting import eventually
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.formats.flows import FlowDecoder
from wheeltap_edge.sources.logfile import FollowedLog
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.demo.flows import PLANT, Conversation, Network, merge
from wheeltap_server.learn.training import learn, train
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

CAPTURE = "CTU-IoT-Malware-Capture-34-1.conn.log.labeled"
LABEL, NORMAL = "detailed-label", "-"
TIMED_FLOWS = 200_000
REGIMES = 20
SOURCES, BATCH = 1_000_000, 20_000
ASSET = AssetConfig(name="network")


def capture(data, folder):
    """Train on the first half of the capture's time. An agent follows the second half."""
    path = find(data / "iot23", CAPTURE)
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    header = [line for line in content.splitlines(True) if line.startswith(b"#")]
    lines = np.array([line for line in content.splitlines(True) if line not in header], object)
    times = np.array([float(line.split()[0]) for line in lines])
    early = times < (times.min() + times.max()) / 2
    for name, chosen in (("early.log", early), ("late.log", ~early)):
        (folder / name).write_bytes(b"".join([*header, *lines[chosen]]))
    history, later = (
        read_table(folder / name, TableOptions(label=LABEL)) for name in ("early.log", "late.log")
    )
    model = train([history], TrainOptions(normal=NORMAL))
    model.save(folder / "model")
    print(*model.manifest.findings, sep="\n")
    result = backtest(model, later, asset=ASSET, normal=NORMAL)
    print_table(["IoT-23, second half", ""], result.figures.as_text().items())
    print_table(
        ["Label", "Flows", "Flagged", "Named so"],
        [
            [
                label,
                f"{rows.sum():,}",
                f"{result.scores.anomaly[rows].mean():.1%}",
                f"{np.mean(result.scores.classes[rows] == label):.1%}",
            ]
            for label in sorted(set(later.labels) - {NORMAL})
            for rows in [later.labels == label]
        ],
    )
    live = _incidents_of_agent(folder, len(later.readings), {i.id for i in result.incidents})
    print_table(
        ["Incident on MQTT", "Start", "State"],
        [[report["summary"], report["start"][:19], report["state"]] for report in live],
    )


def _incidents_of_agent(folder, flows, wanted):
    with Mosquitto(folder / "broker") as broker:
        subscriber = broker.client("wheeltap/#")
        options = (
            "--model",
            folder / "model",
            "--asset",
            ASSET.name,
            "--follow",
            folder / "late.log",
        )
        with Agent(folder / "agent", broker.url, *options):
            latest_state(subscriber, ASSET.name, scored=flows)

            def reports():
                return {r["id"]: r for r in subscriber.json("wheeltap/assets/+/incident")}

            eventually(lambda: reports().keys() == wanted)
            return reports().values()


def cost(folder):
    """CPU from a followed log to incidents."""
    network, labelled = Network(seed=1), labelled_model()
    scanned = first(TIMED_FLOWS, merge(network.normal(START), network.scan(START, rate=8)))
    polls = [request(START + n / 100, address=n % 50) for n in range(TIMED_FLOWS)]
    cases = {
        "Flows": (unlabelled_model(), first(TIMED_FLOWS, network.normal(START))),
        "Flows, half from a scan, with a VLSTM": (labelled, scanned),
        "Modbus requests": (model_of(polls[:20_000]), polls),
    }
    rows = [
        [name, *(_pace(folder / "conn.log", form(lines), model) for form in (as_lines, _tabbed))]
        for name, (model, lines) in cases.items()
    ]
    records, detector, start = as_records(scanned[:2000]), _detector(), time.process_time()
    for row in range(len(records)):
        detector.feed(records.take(slice(row, row + 1)))
    rows.append(
        ["Scored one at a time", f"{len(records) / (time.process_time() - start):,.0f}", ""]
    )
    print_table(["Rows a second a core", "JSON", "TSV"], rows)


def _tabbed(lines):
    columns = list(dict.fromkeys(key for line in lines for key in line))
    cells = ([str(line.get(name, "-")) for name in columns] for line in lines)
    return "".join("\t".join(row) + "\n" for row in (["#fields", *columns], *cells)).encode()


def _pace(path, content, model):
    path.write_bytes(content)
    log, decoder, detector = FollowedLog(path), FlowDecoder(), open_detector(model, ASSET)
    gc.freeze()  # as an agent does
    start, scored = time.process_time(), 0
    while messages := log.read(0):
        scored += len(detector.feed(decoder.decode(messages).readings).scores)
    log.close()
    return f"{scored / (time.process_time() - start):,.0f}"


def regimes():
    """Cost and size as one new conversation after another is learned."""
    model, plant, rows = labelled_model(), PLANT, []
    for number in range(1, REGIMES + 1):
        if number > 1:
            talk = Conversation(
                f"192.0.2.{100 + number}",
                "192.0.2.99",
                9000 + number,
                "tcp",
                None,
                1.0,
                5 * number,
                40 * number,
                60,
            )
            new = as_dataset(first(500, Network(number).normal(START, (talk,))), f"talk {number}")
            start, plant = time.process_time(), (*plant, talk)
            model = learn(model, [new], TrainOptions())
            seconds = time.process_time() - start
        if number in (1, 2, REGIMES // 2, REGIMES):
            records = as_records(first(BATCH, Network(seed=99).normal(START, plant)))
            detector, start = open_detector(model, ASSET), time.process_time()
            flagged = detector.feed(records).scores.anomaly.mean()
            each = 1e6 * (time.process_time() - start) / BATCH
            update = f"{seconds:.0f} s" if number > 1 else ""
            rows.append(
                [
                    str(number),
                    f"{flagged:.1%}",
                    f"{each:.1f} µs",
                    update,
                    f"{len(model.to_bytes()) / 1e6:.1f} MB",
                ]
            )
    print_table(["Regimes", "FAR", "A flow", "Update", "Model"], rows)


def memory():
    """A flood in which each flow has a source of its own."""
    detector, incidents, rows = _detector(), set(), []
    records = as_records(first(BATCH, Network().flood(START, rate=BATCH)))
    for done in range(0, SOURCES, BATCH):
        records.texts["source"][:] = [
            f"2001:db8::{n >> 16:x}:{n & 0xFFFF:x}" for n in range(done, done + BATCH)
        ]
        records.times[:] += 1_000_000
        incidents |= {incident.id for incident in detector.feed(records).incidents}
        if done + BATCH in (SOURCES // 10, SOURCES // 2, SOURCES):
            held, snapshot = psutil.Process().memory_info().rss, len(detector.snapshot())
            rows.append(
                [
                    f"{done + BATCH:,}",
                    f"{held / 1e6:.0f} MB",
                    f"{snapshot / 1e3:.0f} kB",
                    str(len(incidents)),
                ]
            )
    print_table(["Sources", "Process", "Snapshot", "Incidents"], rows)


def _detector():
    return open_detector(labelled_model(), ASSET)


def main():
    options = parse_options(__doc__, ("capture", "cost", "regimes", "memory"))
    with tempfile.TemporaryDirectory() as folder:
        if "capture" in options.only:
            capture(options.data, Path(folder))
        if "cost" in options.only:
            cost(Path(folder))
    if "regimes" in options.only:
        regimes()
    if "memory" in options.only:
        memory()


if __name__ == "__main__":
    main()
