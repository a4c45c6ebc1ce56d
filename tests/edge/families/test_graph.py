import gc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from wheeltap_edge.assets.models import ScoringModels
from wheeltap_edge.families.graph import Graph
from wheeltap_edge.families.registry import open_detector
from wheeltap_edge.families.trial import try_model
from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model

ASSET = AssetConfig(name="pump", topics=("plant/pump",))
ONES = np.ones(2, np.float32)


def graph_of(*nodes, **parts):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    return helper.make_graph(nodes, "graph", [x], [y], **parts)


def model_of(*nodes, functions=(), **parts):
    versions = {"opset_imports": [helper.make_opsetid("", 20)], "ir_version": 10}
    model = helper.make_model(graph_of(*nodes, **parts), functions=functions, **versions)
    return model.SerializeToString()


def node(operator, *inputs, output="y", **attributes):
    return helper.make_node(operator, inputs, [output], **attributes)


def in_a_file():
    tensor = numpy_helper.from_array(ONES, "w")
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    return tensor


def sparse():
    return helper.make_sparse_tensor(in_a_file(), numpy_helper.from_array(np.arange(2)), [2])


ADD = node("Add", "x", "w")
BODY = graph_of(node("Neg", "x"))
FUNCTION = helper.make_function("", "Neg", ["x"], ["y"], [node("Abs", "x")], [])
REFUSED = [
    ("operator Loop", model_of(node("Loop", "", "", "x", body=BODY))),
    ("operator If", model_of(node("If", "x", then_branch=BODY, else_branch=BODY))),
    ("operator Scan", model_of(node("Scan", "x", body=BODY, num_scan_inputs=1))),
    ("operator RandomNormalLike", model_of(node("RandomNormalLike", "x"))),
    ("domain com.microsoft", model_of(node("Gelu", "x", domain="com.microsoft"))),
    ("functions", model_of(node("Neg", "x"), functions=[FUNCTION])),
    ("a subgraph", model_of(node("Neg", "x", body=BODY))),
    ("a subgraph", model_of(node("Neg", "x", bodies=[BODY]))),
    ("external data", model_of(ADD, initializer=[in_a_file()])),
    ("external data", model_of(node("Constant", output="w", value=in_a_file()), ADD)),
    ("external data", model_of(node("Neg", "x", values=[in_a_file()]))),
    ("a sparse tensor", model_of(ADD, sparse_initializer=[sparse()])),
    ("a sparse tensor", model_of(node("Constant", output="w", sparse_value=sparse()), ADD)),
    # Protobuf merges messages that are put end to end.
    ("external data", model_of(ADD, initializer=[in_a_file()]) + model_of()),
    ("not ONNX", b"\xff" * 20),
    ("does not load", b""),
]


@pytest.mark.parametrize(("reason", "content"), REFUSED, ids=[reason for reason, _ in REFUSED])
def test_a_graph_that_could_do_more_than_arithmetic_is_refused(reason, content):
    with pytest.raises(WheeltapError, match=reason):
        Graph(content)


def test_a_graph_with_its_own_weights_runs():
    graph = Graph(model_of(ADD, initializer=[numpy_helper.from_array(ONES, "w")]))
    assert graph.run(ONES)[0].tolist() == [2, 2]


def live_sessions():
    gc.collect()
    return sum(type(each) is onnxruntime.InferenceSession for each in gc.get_objects())


def test_like_graphs_share_a_session_until_the_last_is_gone():
    before = live_sessions()
    graphs = [Graph(model_of(node("Abs", "x"))) for _ in range(500)]
    assert live_sessions() == before + 1
    graphs.clear()
    assert live_sessions() == before


def failing_when_run(content):
    """The same graph, but its first output is reshaped to a size that it cannot have."""
    model = onnx.load_from_string(content)
    first = model.graph.output[0]
    model.graph.initializer.append(numpy_helper.from_array(np.array([99991]), "misfit"))
    model.graph.node.append(node("Reshape", first.name, "misfit", output="reshaped"))
    first.name = "reshaped"
    first.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


@pytest.mark.parametrize("fixture", ["pump_model", "network_model"])
def test_the_trial_passes_a_trained_model_and_stops_one_that_only_loads(fixture, request):
    model = Model.load(request.getfixturevalue(fixture))
    try_model(model, ASSET)
    broken = replace(model, graph=failing_when_run(model.graph))
    open_detector(broken, ASSET)
    with pytest.raises(WheeltapError, match="failed its trial run"):
        try_model(broken, ASSET)


def test_the_trial_runs_the_graph_seldom_as_an_agent_may_start_with_hundreds(pump_model):
    untried = Model.load(pump_model).with_manifest(units={"flow": "l/s"})
    with patch.object(Graph, "run", autospec=True, side_effect=Graph.run) as run:
        try_model(untried, ASSET)
    assert 0 < run.call_count < 100


def test_an_asset_keeps_its_last_good_model_and_says_why(pump_model):
    good = Model.load(pump_model)
    reasons = {
        replace(good, graph=failing_when_run(good.graph)): "failed its trial run",
        replace(good, graph=model_of(ADD, initializer=[in_a_file()])): "external data",
    }
    models = ScoringModels({each.version: each for each in (good, *reasons)}.get, lambda *_: None)
    models.assign(Assigned(config=ASSET, model=good.version))
    for model, reason in reasons.items():
        models.assign(Assigned(config=ASSET, model=model.version))
        assert models.version == good.version
        assert reason in models.refusals[0]
