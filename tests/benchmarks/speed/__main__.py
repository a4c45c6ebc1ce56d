"""The speed and footprint of agent and server, each beside its peer where it has one."""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks.speed import fleet, footprint, messages, training
from tests.benchmarks.speed.rig import Rig
from tests.support.mosquitto import Mosquitto

PARTS = {
    part.__name__: part
    for part in (
        *(messages.bursts, messages.qos1, messages.steady, messages.arrays),
        *(messages.in_alarm, messages.latency),
        *(footprint.one_asset, footprint.many_assets, footprint.soak, fleet.many_agents),
        training.training,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--data", type=Path, help="a folder that holds SMD, to train on")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch, "mosquitto")) as broker:
    rig = Rig(Path(scratch), broker, arguments.data)
    for name in arguments.only:
        PARTS[name](rig)
