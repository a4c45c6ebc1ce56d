"""How fast the console's pages answer for a large fleet: `make bench-console`.

The console runs in this process, with agents that are played. A page's time runs from opening a
connection to its last byte. The CPU time beside it includes the client's, and stays true on a busy
machine.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.support import history
from tests.support import staged_fleet as staged
from tests.support.console import Console
from wheeltap_proto.times import DAY, MINUTE, SECOND, to_datetime, to_iso, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.console import trends
from wheeltap_server.fleet.jobs.ledger import Plan

TARGET_MS = 150
_REPEATS = 7
_JOBS = 5000
_ACTS = 100_000
_NOISY_SHARE = 0.1  # of all incidents are one asset's
_HISTORY_ROWS = 86_400


def fill(fleet, assets, incidents):
    """Each asset has an agent and an open incident; none of the rest was seen."""
    rows, lineage = history.pump(rows=_HISTORY_ROWS), None
    latest, chance, now = to_datetime(rows.times[-1]), random.Random(0), wall_time()
    for n in range(assets):
        staged.connect_agent(fleet, f"agent-{n}", rows)
        model = None if lineage else history.pump_model()
        state = {"status": "anomaly", "latest": latest}
        lineage = staged.add_asset(
            fleet, f"pump-{n}", f"agent-{n}", model, lineage=lineage, **state
        )
        staged.report(fleet, staged.incident(f"pump-{n}", now - chance.randrange(DAY)))
    for n in range(incidents - assets):
        asset = 0 if chance.random() < _NOISY_SHARE else chance.randrange(assets)
        start = now - 365 * DAY * (incidents - n) // incidents
        kind = "traffic" if asset % 3 == 1 else "process"
        staged.report(fleet, staged.incident(f"pump-{asset}", start, kind=kind, lasted=MINUTE))
    for n in range(_JOBS):
        job = fleet.jobs.add(fleet.assets.records[f"pump-{n % assets}"], Plan(action="learn"), "a")
        fleet.jobs.finish(job.id, state="done")
    for n in range(_ACTS):
        fleet.audit.note("a", "end-maintenance", {"asset": f"pump-{n % assets}"})


def paths(console):
    long_ago = wall_time() - 200 * DAY
    [old] = console.perform(ops.ListIncidents(until=to_datetime(long_ago), limit=1))
    return [
        *("/", "/?page=5&condition=alarm", "/?find=pump-99", "/?all_agents=true", "/setup"),
        *("/assets/pump-0", "/assets/pump-0/chart", "/assets/pump-0/chart?last=24h"),
        *("/incidents", "/incidents?state=open", "/incidents?state=closed&unseen=true"),
        *("/incidents?asset=pump-0&kind=data", "/incidents?kind=data&unseen=true"),
        *(f"/incidents?before={old.id}", f"/incidents/{old.id}"),
        *(
            "/timeline",
            "/timeline?last=30d",
            f"/timeline?end={to_iso(long_ago // SECOND * SECOND)}",
        ),
        *(
            "/incidents?severity=high",
            "/incidents?severity=low&unseen=true",
            "/incidents?asset=Pump-7",
        ),
        f"/incidents?since={to_iso(long_ago)}&until={to_iso(long_ago + MINUTE)}",
        f"/incidents?since={to_iso(long_ago)}&kind=data",
        *("/assets/pump-0/settings", "/assets/pump-0/upload", "/notifications"),
        *("/jobs", "/jobs/1", "/audit", "/audit?find=nothing"),
    ]


def measure(visitor, path):
    walls, cpus = [], []
    for _ in range(_REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        answer = visitor.get(path)
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
        assert answer.status == 200, answer.text
        assert "No chart" not in answer.text, answer.text
    verdict = "" if statistics.median(walls) <= TARGET_MS else f"over {TARGET_MS} ms"
    figures = statistics.median(walls), max(walls), statistics.median(cpus), len(answer.text) / 1000
    print(f"{path:46}", *(f"{figure:8.0f}" for figure in figures), verdict)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=1000)
    parser.add_argument("--incidents", type=int, default=1_000_000)
    options = parser.parse_args()
    trends.Trends.of = lambda *_: [random.random() for _ in range(trends.POINTS)]  # as if long up
    with tempfile.TemporaryDirectory() as folder, Console(Path(folder)) as console:
        console.run(fill, options.assets, options.incidents)
        print(f"{options.assets:,} assets, {options.incidents:,} incidents")
        print(f"{'':46}   median    worst      CPU       kB")
        browser = console.signed_in("operator")
        for path in paths(console):
            measure(browser, path)
        program = console.with_token("viewer")
        for path in ("/api/v1/list-assets", "/metrics"):
            measure(program, path)


if __name__ == "__main__":
    main()
