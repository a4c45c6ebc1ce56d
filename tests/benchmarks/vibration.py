"""The speed of vibration on an agent, beside the same features written plainly with scipy.

It times an asset's pipeline from a message's bytes to its stored score, without the broker.
"""

import json
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import signal, stats

from tests.support.gateway import Gateway
from tests.support.motor import OPTIONS, RPM, motor, recording
from tests.support.payloads import message
from wheeltap_edge.blocks.analysis import BAND_EDGES, Analysis
from wheeltap_edge.blocks.vibration import analyse
from wheeltap_server.learn.training import train

RATE, SECONDS = 25_600, 200
BAND_PASS = signal.butter(4, (2000, 10_000), "bandpass", fs=RATE, output="sos")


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


def on_an_agent(model, payloads):
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder))
        gateway.assign([gateway.assigned(model, samples="float32")])

        def send(payload):
            gateway.wait(1)
            gateway.take(message(payload, "plant/pump", gateway.now))

        rate = pace(send, payloads)
        assert [state.scored for state in gateway.describe()] == [len(payloads)]
        return rate


def main():
    model = train([recording(motor(70, rate=RATE), RATE)], OPTIONS)
    blocks, analysis = motor(SECONDS, 1, rate=RATE).reshape(SECONDS, -1), Analysis.of(OPTIONS)
    paces = {
        "features, scipy": pace(with_scipy, blocks),
        "features, wheeltap": pace(lambda x: analyse(analysis, x[None], RATE, RPM, x), blocks),
        "raw to score": on_an_agent(model, [x.astype("<f4").tobytes() for x in blocks]),
        "JSON to score": on_an_agent(model, [json.dumps(x.round(5).tolist()) for x in blocks]),
    }
    for name, rate in paces.items():
        print(f"{name}: {rate:,.0f} channel-seconds a second")


if __name__ == "__main__":
    main()
