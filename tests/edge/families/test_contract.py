"""What every family must do. A new one adds a model and some faulty readings to EXAMPLES."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import signal_models as signals
from tests.support import traffic
from wheeltap_edge.families.registry import FAMILIES, open_detector, schema_of, takes
from wheeltap_edge.families.trial import try_model
from wheeltap_edge.readings import ABSENT, Samples, pack, unpack
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.model import Model
from wheeltap_server.demo.flows import Network, merge
from wheeltap_server.learn.training import TRAINERS

ASSET = AssetConfig(name="asset")
ROWS = 400


def faulty_pump():
    return signals.one_regime(), signals.shifted(signals.pump(ROWS), "flow", slice(150, 250), 30)


def scanned_network():
    network, start = Network(seed=1), traffic.START + 86_400
    flows = traffic.first(300, network.normal(start)), traffic.first(100, network.scan(start + 20))
    return traffic.labelled_model(), traffic.as_records(merge(*map(iter, flows)))


EXAMPLES = {"signals": cache(faulty_pump), "records": cache(scanned_network)}

every_family = pytest.mark.parametrize("kind", list(FAMILIES))


def outcome(model, readings, cuts=(), *, restart=False):
    detector, detections = open_detector(model, ASSET), []
    for start, stop in pairwise([0, *sorted(cuts), len(readings)]):
        if restart:
            snapshot, detector = detector.snapshot(), open_detector(model, ASSET)
            detector.restore(snapshot)
        detections.append(detector.feed(readings.take(slice(start, stop))))
    detections.append(detector.finish())
    scores = np.concatenate([[], *(each.scores.score for each in detections if each.scores)])
    reports = [
        (report.id, report.revision, report.kind, report.state, report.end)
        for each in detections
        for report in each.incidents
    ]
    return scores, reports, detector


def without(readings, names):
    if isinstance(readings, Samples):
        gone = np.isin(readings.names, names)
        return replace(readings, values=np.where(gone, ABSENT, readings.values))
    numbers = {name: column for name, column in readings.numbers.items() if name not in names}
    texts = {name: column for name, column in readings.texts.items() if name not in names}
    return replace(readings, numbers=numbers, texts=texts)


@every_family
def test_it_has_a_trainer_and_reads_what_its_schema_says(kind):
    model, readings = EXAMPLES[kind]()
    assert model.manifest.kind == kind
    assert callable(TRAINERS[kind].train)
    assert takes(kind, readings)
    assert set(schema_of(model.manifest).names) <= set(readings.names)


@every_family
def test_each_row_gets_a_score_and_a_fault_an_incident(kind):
    scores, reports, _ = outcome(*EXAMPLES[kind]())
    assert len(scores) == ROWS
    assert np.median(scores) < 1 < scores.max()
    assert len({id_ for id_, _, incident_kind, *_ in reports if incident_kind != "data"}) == 1


@every_family
@pytest.mark.parametrize("restart", [False, True], ids=["batches", "restarts"])
@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, ROWS), max_size=5))
def test_the_result_does_not_depend_on_where_the_input_is_cut(kind, restart, cuts):
    scores, reports, _ = outcome(*EXAMPLES[kind](), cuts, restart=restart)
    whole_scores, whole_reports, _ = outcome(*EXAMPLES[kind]())
    assert scores == pytest.approx(whole_scores, rel=1e-3)
    assert reports == whole_reports


@every_family
def test_with_one_input_missing_it_scores_on_and_says_so(kind):
    model, readings = EXAMPLES[kind]()
    schema = schema_of(model.manifest)
    lost = [name for name in schema.names if name not in schema.optional][-1]
    scores, _, detector = outcome(model, without(readings, [lost]))
    assert np.isfinite(scores).all()
    assert len(scores) == ROWS
    assert lost in " ".join(detector.problems)


@every_family
def test_with_all_inputs_missing_no_row_is_called_normal(kind):
    model, readings = EXAMPLES[kind]()
    scores, _, detector = outcome(model, without(readings, schema_of(model.manifest).names))
    assert np.isnan(scores).all()
    assert detector.status != "normal"


@every_family
def test_an_agents_copy_passes_its_trial_and_scores_stored_readings_alike(kind):
    model, readings = EXAMPLES[kind]()
    copy = Model.from_bytes(model.for_agent().to_bytes())
    try_model(copy, ASSET)
    scores, reports, _ = outcome(copy, unpack(pack(readings)))
    whole_scores, whole_reports, _ = outcome(model, readings)
    assert (copy.version, scores.tolist(), reports) == (
        model.version,
        whole_scores.tolist(),
        whole_reports,
    )
