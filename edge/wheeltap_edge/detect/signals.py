"""The detector of signals."""

from collections.abc import Sequence

import msgspec
import numpy as np

from wheeltap_edge.detect.align import Aligner, Rows
from wheeltap_edge.detect.detector import Detection, Scores
from wheeltap_edge.detect.graph import Graph
from wheeltap_edge.readings import Readings, Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import Evidence, Incident, incident_id
from wheeltap_proto.model import Model
from wheeltap_proto.signal_spec import SignalSpec
from wheeltap_proto.times import to_datetime

_DELAY, _HOLD = 4, 8


class _State(msgspec.Struct):
    aligner: bytes = b""
    run: int = 0  # rows on end that disagree with whether an incident is open
    incident: Incident | None = None
    peak: float = 0.0


class SignalDetector:
    def __init__(self, model: Model, asset: AssetConfig, *, explain: bool = False) -> None:
        spec = model.manifest.spec
        assert isinstance(spec, SignalSpec)
        self._names = np.array(spec.names, object)
        self._regimes = np.array([regime.name for regime in model.manifest.regimes], object)
        self._aligner = Aligner(spec.names, spec.grid)
        self._graph = Graph(model.graph)
        self._asset, self._version, self._explain = asset.name, model.version, explain
        self._state = _State()

    def feed(self, readings: Readings) -> Detection:
        assert isinstance(readings, Samples)
        return self._score(self._aligner.feed(readings))

    def finish(self) -> Detection:
        return self._score(self._aligner.finish())

    def idle(self, quiet_for: int) -> Detection:
        return Detection()

    @property
    def status(self) -> str:
        return "anomaly" if self._state.incident else "normal"

    @property
    def problems(self) -> Sequence[str]:
        return self._aligner.problems

    def snapshot(self) -> bytes:
        self._state.aligner = self._aligner.snapshot()
        return msgspec.msgpack.encode(self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = msgspec.msgpack.decode(snapshot, type=_State)
        self._aligner.restore(self._state.aligner)

    def _score(self, rows: Rows) -> Detection:
        if not len(rows):
            return Detection(skipped=rows.skipped)
        score, regime, expected, blame = self._graph.run(rows.values.astype(np.float32))
        state, incidents, anomaly = self._state, [], np.zeros(len(rows), bool)
        for row, value in enumerate(score.tolist()):
            state.run = state.run + 1 if (value > 1) != (state.incident is not None) else 0
            state.peak = max(state.peak, value) if state.incident or state.run else 0.0
            time = int(rows.times[row])
            if state.incident is None and state.run >= _DELAY:
                top = int(blame[row].argmax())
                observed, wanted = float(rows.values[row, top]), float(expected[row, top])
                state.run, state.incident = (
                    0,
                    Incident(
                        id=incident_id(self._asset, "process", time),
                        revision=1,
                        asset=self._asset,
                        state="open",
                        kind="process",
                        start=to_datetime(time),
                        peak_score=state.peak,
                        model=self._version,
                        regime=self._regimes[regime[row]],
                        summary=f"{self._names[top]} is {observed:.4g}, expected {wanted:.4g}",
                        signals=(Evidence(self._names[top], observed, wanted),),
                    ),
                )
                incidents.append(state.incident)
            elif state.incident is not None and state.run >= _HOLD:
                ending = {"state": "closed", "end": to_datetime(time), "peak_score": state.peak}
                incidents.append(msgspec.structs.replace(state.incident, revision=2, **ending))
                state.run, state.incident = 0, None
            anomaly[row] = state.incident is not None
        scores = Scores(
            rows.times,
            score.astype(float),
            anomaly,
            np.full(len(rows), "", object),
            self._names[blame.argmax(1)],
            self._regimes[regime],
            rows.values if self._explain else None,
            expected.astype(float) if self._explain else None,
        )
        return Detection(scores, incidents, rows.skipped)
