import numpy as np
import onnx
import psutil
from numpy.testing import assert_array_equal

from tests.support.history import pump, pump_model
from tests.support.signal_models import pump as slow_pump
from tests.support.signal_models import trained
from wheeltap_edge.families.graph import Graph
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.assets import AssetConfig


def test_twenty_models_start_no_threads_that_could_spin():
    model, contents = onnx.load_from_string(pump_model().graph), []
    for number in range(21):  # graphs that are alike would share one session
        model.doc_string = str(number)
        contents.append(model.SerializeToString())
    graphs = [Graph(contents.pop())]
    threads = psutil.Process().num_threads()
    graphs += map(Graph, contents)
    assert psutil.Process().num_threads() <= threads


def test_one_window_scores_the_same_a_hundred_times():
    window, asset = pump(30, seed=1), AssetConfig(name="pump")
    scores = [open_detector(pump_model(), asset).feed(window).scores.score for _ in range(100)]
    assert_array_equal(scores, [scores[0]] * 100)


def test_models_that_share_a_session_each_score_with_their_own_weights():
    models = [trained(slow_pump(100, seed)) for seed in (1, 2)]
    rows = SignalSpec.of(models[0].manifest).memory + 8
    window = np.random.default_rng(0).normal(size=(rows, 8)).astype(np.float32)
    apart = [Graph(model.graph).run(window) for model in models]
    graphs = [Graph(model.graph) for model in models]
    assert graphs[0]._opened is graphs[1]._opened
    np.testing.assert_equal([graph.run(window) for graph in graphs], apart)
    assert not np.array_equal(apart[0][0], apart[1][0])
