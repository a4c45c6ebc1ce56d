"""Office logs under attack, and captures beside the logs that Zeek makes of them."""

import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.papers.intrusions import find
from tests.benchmarks.papers.results import parse_options, print_table
from wheeltap_edge.families.records.encoding import texts_of
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train
from wheeltap_server.tables.captures import arguments
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table

SCORED_SECONDS = 12 * 3600
MASKED_TIME = "XXXXXXXXXX.XXXXXX"
COPIES = 10  # of the largest capture, so that starting tshark is not all that is timed


def office(data, seeds):
    rows = []
    for name in ("008", "012"):
        path = find(data / "ctu-office", f"{name}.conn.log.labeled")
        whole = read_table(path, TableOptions(label="label"))
        flows, is_benign = whole.readings, whole.labels == "Benign"
        is_late = (
            flows.times + flows.numbers["duration"] * 1e6
            >= flows.times.max() - SCORED_SECONDS * 1e6
        )
        history, benign, attacked = (
            Dataset(name, flows.take(chosen))
            for chosen in (
                is_benign & ~is_late,
                is_benign & is_late,
                is_late & (whole.labels != "Background"),
            )
        )
        for seed in range(seeds):
            model = train([history], TrainOptions(seed=seed))
            found = [backtest(model, dataset).incidents for dataset in (benign, attacked)]
            false, raised = ([i.class_ for i in each if i.severity != "low"] for each in found)
            low = len(found[0]) - len(false)
            rows.append([name, str(seed), str(len(false)), str(low), ", ".join(map(str, raised))])
    print_table(
        ["Log", "Seed", "Benign: medium or high", "Low", "With the attack: medium or high"], rows
    )


def facts(path):
    """Its conversations, and their operations."""
    records = read_table(path, TableOptions()).readings
    rows = set(
        zip(
            *(texts_of(records, n) for n in ("source", "destination", "port", "request")),
            strict=True,
        )
    )
    return {row[:3] for row in rows}, {row for row in rows if row[3]}


def agreement(data, folder):
    rows = []
    for capture in sorted((data / "ot-captures").glob("*/capture.pcap")):
        logged = set(), set()
        for log in capture.parent.glob("*.log"):
            (folder / log.name).write_text(log.read_text().replace(MASKED_TIME, "1700000000.0"))
            for known, more in zip(logged, facts(folder / log.name), strict=True):
                known |= more
        if logged[0]:
            pairs = zip(facts(capture), logged, strict=True)
            rows.append([capture.parent.name, *(f"{len(a & b)} of {len(a | b)}" for a, b in pairs)])
    print_table(["Capture", "Conversations in both", "Operations in both"], rows)


def cost(data, folder):
    largest = max(
        (data / "ot-captures").glob("*/capture.pcap"), key=lambda path: path.stat().st_size
    )
    path, tshark = folder / "large.pcapng", shutil.which("tshark")
    subprocess.run([shutil.which("mergecap"), "-a", "-w", path, *[largest] * COPIES], check=True)

    def alone(*words):
        subprocess.run(
            [tshark, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
        )

    works = {
        "wheeltap's reading, tshark included": lambda: read_table(path, TableOptions()),
        "tshark, printing the same fields": lambda: alone(*arguments(path)),
        "tshark -n -r": lambda: alone("-n", "-r", path),
    }
    seconds = {name: min(_cpu_seconds(work) for _ in range(2)) for name, work in works.items()}
    ours, *_ = seconds.values()
    print_table(
        ["", "CPU", "wheeltap's, over that"],
        [[n, f"{s:.1f} s", f"{ours / s:.2f}"] for n, s in seconds.items()],
    )


def _cpu_seconds(work):
    def used():
        return sum(
            sum(resource.getrusage(who)[:2])
            for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    before = used()
    work()
    return used() - before


def main():
    options = parse_options(__doc__, ("office", "agreement", "cost"))
    with tempfile.TemporaryDirectory() as folder:
        if "office" in options.only:
            office(options.data, options.seeds)
        if "agreement" in options.only:
            agreement(options.data, Path(folder))
        if "cost" in options.only:
            cost(options.data, Path(folder))


if __name__ == "__main__":
    main()
