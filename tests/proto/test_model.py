import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.grid import Grid
from wheeltap_proto.manifest import Manifest, Regime, Step
from wheeltap_proto.model import Model
from wheeltap_proto.signal_spec import SignalSpec


@pytest.fixture(scope="module")
def model():
    manifest = Manifest(
        spec=SignalSpec(names=("flow",), grid=Grid(period=1, stale_after=(5,))),
        regimes=(Regime("day", 10),),
        lineage=(Step(action="train", regimes=("day",)),),
    )
    return Model(manifest, b"graph" * 50, b"weights")


def test_a_saved_model_comes_back_whole(model, tmp_path):
    model.save(tmp_path / "m.wtm")
    assert Model.load(tmp_path / "m.wtm") == model


def test_an_agents_copy_has_the_same_version_and_no_weights(model):
    copy = Model.from_bytes(model.for_agent().to_bytes())
    assert (copy.version, copy.state) == (model.version, b"")


@given(st.data())
def test_damage_is_named_or_harmless(model, data):
    content = bytearray(model.to_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        outcome = Model.from_bytes(bytes(content))
    except WheeltapError as error:
        outcome = str(error)
    assert outcome == model or outcome.startswith("the model is")


def test_a_newer_format_is_refused(model):
    newer = Model(msgspec.structs.replace(model.manifest, format=99), model.graph)
    with pytest.raises(WheeltapError, match=r"format 99.*upgrade"):
        Model.from_bytes(newer.to_bytes())
