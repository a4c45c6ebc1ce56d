"""Vibration: real bearing faults, and an agent's speed beside plain scipy.

DATA/cwru holds the MATLAB files of Case Western Reserve University's Bearing Data Center, in the
folders Normal, 12k_DE and 48k_DE. All are brought to 12 kHz. A model learns the first 60% of the
healthy recording, and is told that one's speed. Under load, the rig turns up to 4% slower.
"""

import argparse
import gzip
import json
import re
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import io, signal, stats

from tests.benchmarks.speed.rig import Rig, cpu_seconds, state_of
from tests.support.firehose import Firehose, packets
from tests.support.mosquitto import Mosquitto
from tests.support.motor import OPTIONS, RPM, motor, recording
from wheeltap_edge.blocks.analysis import BAND_EDGES, Analysis
from wheeltap_edge.blocks.stages import stage_of
from wheeltap_edge.blocks.vibration import analyse
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.blocks.waveforms import as_rows
from wheeltap_server.learn.naming.training import name, remember
from wheeltap_server.learn.training import train

RATE, SECONDS = 25_600, 300
BAND_PASS = signal.butter(4, (2000, 10_000), "bandpass", fs=RATE, output="sos")

CWRU_RATE, CWRU_RPM = 12_000, 1797
CWRU_BEARING = "inner=5.415,outer=3.585,ball=4.714"
CWRU_FAULTS = {"IR": "inner race", "OR": "outer race", "B": "rolling element"}


def cwru_samples(path, end):
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        content = io.loadmat(file)
    [*_, samples] = (value[:, 0] for name, value in content.items() if name.endswith(f"{end}_time"))
    return samples if path.parent.name.startswith("12k") else signal.resample_poly(samples, 1, 4)


def bearings(data, end, seed):
    """The faults are at the drive end, DE. The sensor at the fan end, FE, is further off."""
    healthy = cwru_samples(min((data / "cwru/Normal").iterdir()), end)
    history, later = np.split(healthy, [len(healthy) * 3 // 5])
    options = TrainOptions(rpm=CWRU_RPM, bearing=CWRU_BEARING, seed=seed)
    model = train([recording(history, CWRU_RATE)], options)

    def incidents(samples):
        rows = as_rows(recording(samples, CWRU_RATE), stage_of(model.manifest).analysis)
        return backtest(model, rows).incidents

    print(f"Sensor {end}, healthy: {len(incidents(later))} incidents")
    for path in sorted((data / "cwru").glob("*_DE/*.mat*")):
        found, fault = (
            incidents(cwru_samples(path, end)),
            CWRU_FAULTS[re.match("[A-Z]+", path.name)[0]],
        )
        verdicts = {None: "not named", fault: "named right"}
        told = [f"{each.kind}, {verdicts.get(each.class_, 'NAMED WRONG')}" for each in found]
        print(f"  {path.parent.name}/{path.name}: {told}")


def taught_races(data, end, bearing):
    """One race is taught from its first file, and every other file is scored."""
    healthy = cwru_samples(min((data / "cwru/Normal").iterdir()), end)
    options = TrainOptions(rpm=CWRU_RPM, bearing=bearing) if bearing else TrainOptions()
    model = train([recording(healthy[: len(healthy) * 3 // 5], CWRU_RATE)], options)
    analysis, paths = stage_of(model.manifest).analysis, sorted(data.glob("cwru/*_DE/*.mat*"))
    files = {p: as_rows(recording(cwru_samples(p, end), CWRU_RATE), analysis) for p in paths}
    counts = Counter()
    for race in ("IR", "OR"):
        example = next(path for path in paths if path.name.startswith(race))
        named = name(model, [remember(model, files[example], race)])
        for path in set(paths) - {example}:
            is_named = any(each.earlier_case for each in backtest(named, files[path]).incidents)
            counts[path.name.startswith(race), is_named] += 1
    print(
        f"Sensor {end}, {bearing or 'no bearing'}: a taught race's name for {counts[True, True]} "
        f"of its files and not for {counts[True, False]}; for {counts[False, True]} files of "
        f"other faults and not for {counts[False, False]}"
    )


def with_scipy(x):
    hz, power = signal.periodogram(x, RATE, "hann")
    velocity = power / (2 * np.pi * hz.clip(1)) ** 2
    envelope = np.abs(signal.hilbert(signal.sosfiltfilt(BAND_PASS, x)))
    lines = signal.periodogram(envelope, RATE, "hann")[1]
    peak = np.abs(x - x.mean()).max()
    return [
        *(x.std(), peak, peak / x.std(), stats.kurtosis(x), envelope.std()),
        np.sqrt(velocity[10:1000].sum()),
        *(np.sqrt(power[low:high].sum()) for low, high in pairwise(BAND_EDGES)),
        *(np.sqrt(velocity[np.abs(hz - n * RPM / 60) < 3].sum()) for n in (1, 2, 3)),
        *(np.sqrt(lines[np.abs(hz - n * RPM / 60) < 5].sum()) for n in (4.947, 3.053, 4.3)),
    ]


def pace(work, blocks):
    start = time.process_time()
    for block in blocks:
        work(block)
    return len(blocks) / (time.process_time() - start)


def on_an_agent(rig, model, payloads):
    """By the agent's CPU time. A second's samples come in each message, one at a time, at QoS 1."""
    options = "--model", model, "--topic", "plant/a", "--asset", "a", "--samples", "float32"
    load = list(packets((("plant/a", payload) for payload in payloads), qos=1))
    with rig.new_agent(*options) as agent, rig.listening_to(agent) as heard:
        state_of(agent, heard, "a")
        with Firehose(rig.broker.port) as hose:
            before = cpu_seconds(agent)
            hose.send_paced(load, rate=50)
            state_of(agent, heard, "a", scored=len(load))
            spent = cpu_seconds(agent) - before
    rig.forget_sessions()
    return len(load) / spent


def speed():
    blocks, analysis = motor(SECONDS, 1, rate=RATE).reshape(SECONDS, -1), Analysis.of(OPTIONS)
    paces = {
        "features, scipy": pace(with_scipy, blocks),
        "features, wheeltap": pace(lambda x: analyse(analysis, x[None], RATE, RPM, x), blocks),
    }
    payloads = {
        "raw": [x.astype("<f4").tobytes() for x in blocks],
        "JSON": [json.dumps(x.round(5).tolist()).encode() for x in blocks],
    }
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder, "broker")) as broker:
        rig, model = Rig(Path(folder), broker), Path(folder, "model.wtm")
        train([recording(motor(70, rate=RATE), RATE)], OPTIONS).save(model)
        paces |= {
            f"{k} from MQTT to score": on_an_agent(rig, model, v) for k, v in payloads.items()
        }
    for way, rate in paces.items():
        print(f"{way}: {rate:,.0f} channel-seconds a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="for the bearings; without it, the speed is timed"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if not options.data:
        speed()
    for end in ("DE", "FE") if options.data else ():
        bearings(options.data, end, options.seed)
        for bearing in (None, CWRU_BEARING):
            taught_races(options.data, end, bearing)


if __name__ == "__main__":
    main()
