"""A pump, live or replayed fast, whose clocks, names, pace and link go wrong at random."""

import random
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from tests.support.gateway import Gateway
from tests.support.payloads import message
from tests.support.signal_models import NAMES, pump, trained
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import DAY, SECOND

SIGNALS = NAMES[:4]
START = 20_500 * DAY
_SECONDS = 20_000  # of values, which is more than any draw lasts
_STEPS = 3, 45, 10 * 60, 3600, 86_400, 400 * 86_400  # seconds


def measured(rows, seed):
    samples = pump(rows, seed)
    return Samples(SIGNALS, samples.times, samples.values[:, : len(SIGNALS)])


@cache
def model():
    return trained(measured(3000, seed=0))


@cache
def _values(seed):
    return measured(_SECONDS, seed).values.round(3).tolist()


class Device:
    """Its methods from `step_clock` on are the mishaps."""

    def __init__(self, gateway, rng, *, by_tag, dated, hold, speed):
        self.gateway, self.rng = gateway, rng
        self.by_tag, self.dated, self.hold = by_tag, dated, hold
        self.speed = speed  # above 1, it replays an old recording
        self.start = START if speed == 1 else START - 300 * DAY
        self.values = _values(1 + rng.randrange(4))
        self.second = 0  # the true time
        self.pace, self.batch = 1, 1
        self.offset, self.unit = 0, 1000  # of its clock, in microseconds
        self.tag_offsets, self.frozen_at = {}, None
        self.names = {name: name for name in SIGNALS}
        self.fault = {}
        self.unsent, self.backlog, self.sent = [], [], []

    def run(self, rows):
        for _ in range(rows):
            self._pass(self.pace)
            self.unsent.append(self._sample())
            if len(self.unsent) >= self.batch:
                self.flush()

    def flush(self):
        self.sent = [*self.sent, *self.unsent][-30:]
        self._send(self.unsent)
        self.unsent = []
        if self.backlog:
            size = self.rng.choice([1, 20, 1000])
            self._send(self.backlog[:size])
            del self.backlog[:size]

    def _pass(self, seconds):
        self.second += seconds
        self.gateway.wait((seconds + self.rng.uniform(-0.01, 0.01)) / self.speed)

    def _sample(self, error=0):
        time = self.frozen_at or self.start + self.second * SECOND + self.offset + error
        return [
            (
                self.names[name],
                value + self.fault.get(name, 0),
                {"time": (time + self.tag_offsets.get(name, 0)) // self.unit} if self.dated else {},
            )
            for name, value in zip(SIGNALS, self.values[self.second], strict=True)
        ]

    def _send(self, samples):
        if not samples:
            return
        now = self.gateway.now
        if self.by_tag:
            cells = [cell for sample in samples for cell in sample]
            sent = [(f"plant/pump/{name}", {"value": value} | time) for name, value, time in cells]
        else:
            sent = [("plant/pump", {n: v for n, v, _ in each} | each[0][2]) for each in samples]
        self.gateway.take(*(message(payload, topic, now) for topic, payload in sent))

    def _step(self):
        return self.rng.choice([-1, 1]) * self.rng.choice(_STEPS) * SECOND

    def step_clock(self):
        self.offset += self._step()

    def correct_clock(self):
        self.offset, self.unit, self.frozen_at, self.tag_offsets = 0, 1000, None, {}

    def freeze_clock(self):
        self.frozen_at = self.frozen_at or self.start + self.second * SECOND + self.offset

    def restart_clock(self):
        """At the year 2000, or at zero: a count from boot."""
        self.offset = self.rng.choice([10_957 * DAY, 0]) - self.start - self.second * SECOND

    def change_unit(self):
        self.unit = self.rng.choice([1, 1000, SECOND, 10 * SECOND])

    def one_wrong_time(self):
        self._pass(self.pace)
        self.unsent.append(self._sample(error=self._step()))

    def offset_a_tag(self):
        if self.by_tag:
            self.tag_offsets[self.rng.choice(SIGNALS)] = self._step()

    def set_gateway_clock(self):
        self.gateway.set_clock(self._step())

    def lose_link(self):
        self.flush()
        self._pass(self.rng.choice([4, 20, 90, 400]))

    def store_and_forward(self):
        self.flush()
        for _ in range(self.rng.choice([20, 150]) // self.pace if self.dated else 0):
            self._pass(self.pace)
            self.backlog.append(self._sample())

    def repeat(self):
        if self.dated:
            self._send(self.sent[-self.rng.choice([1, 5, 30]) :])

    def change_pace(self):
        self.pace = self.rng.choice([1, 2, 5, 20])

    def upload_in_batches(self):
        self.batch = self.rng.choice([1, 10, 40]) if self.dated and self.pace == 1 else 1

    def rename(self):
        for name in self.rng.choice([SIGNALS, [self.rng.choice(SIGNALS)]]):
            self.names[name] = f"P7_{self.rng.randrange(100)}_PV{SIGNALS.index(name)}"

    def restart_agent(self):
        self.gateway.restart()
        self.gateway.assign([self.gateway.assigned(model(), "plant/pump/#", hold=self.hold)])


MISHAPS = list(vars(Device))[list(vars(Device)).index("step_clock") :]
MISHAPS = [name for name in MISHAPS if not name.startswith("_")]


def draw(seed):
    """What is wrong with the incidents of one seeded draw, if anything."""
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder), START)
        with closing(gateway.state):
            kind = {"by_tag": rng.random() < 0.4, "dated": rng.random() < 0.85}
            kind["hold"] = rng.random() < 0.2
            kind["speed"] = rng.choice([1, 1, 20, 3000]) if kind["dated"] else 1
            device = Device(gateway, rng, **kind)
            device.restart_agent()
            device.run(20)
            story = rng.choices(MISHAPS, k=rng.randint(1, 4))
            for mishap in story:
                getattr(device, mishap)()
                device.run(rng.choice([1, 4, 25]))
            device.run(20)
            device.flush()
            told = f"{kind} {story}"
            if false := gateway.incidents("process"):
                return f"{told}: a healthy pump raised {false[0].summary!r}"
            faulty = rng.choice(SIGNALS)
            device.fault = {faulty: 40}
            arrives = device.names[faulty] == faulty
            device.run(max(20, 3 * device.batch) if arrives else max(70, 5 * device.batch))
            if device.speed > 1:  # the replay ends, and what was doubted or refused gets its time
                gateway.wait(6 if arrives else 31)
            wanted = "process" if arrives else "data"
            if not any(each.state == "open" for each in gateway.incidents(wanted)):
                return f"{told}: no {wanted} incident for {faulty}: {gateway.describe()[0]}"
    return None
