from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Regime, Step
from wheeltap_proto.model import Model


@pytest.fixture(scope="module")
def model():
    manifest = Manifest(
        kind="signals",
        spec={"names": ["flow"]},
        regimes=(Regime("day", 10),),
        lineage=(Step(action="train", regimes=("day",)),),
    )
    return Model.build(manifest, b"graph" * 50, b"weights")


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
    newer = Model(b'{"format": 99}', model.graph)
    with pytest.raises(WheeltapError, match=r"format 99.*upgrade"):
        Model.from_bytes(newer.to_bytes())


def test_a_field_from_a_later_release_changes_neither_the_version_nor_the_file(model):
    later = Model(model.stored_manifest[:-1] + b',"licence":"free"}', model.graph)
    opened = Model.from_bytes(later.to_bytes())
    assert opened.manifest == model.manifest
    assert (opened.version, opened.to_bytes()) == (later.version, later.to_bytes())


def test_defaults_are_left_out_of_the_file(model):
    assert b"findings" not in model.stored_manifest


def test_a_released_model_keeps_the_version_that_its_release_gave_it():
    paths = list(Path(__file__).parents[1].glob("formats/*/agent/model-*.wtm"))
    assert paths
    assert [path.stem for path in paths] == [f"model-{Model.load(p).version}" for p in paths]


def test_a_model_too_large_to_open_never_replaces_one_that_opens(model, tmp_path, monkeypatch):
    model.save(tmp_path / "m.wtm")
    monkeypatch.setattr("wheeltap_proto.model.MAX_MODEL_BYTES", 2000)
    with pytest.raises(WheeltapError, match="not saved"):
        Model.build(model.manifest, model.graph, bytes(2000)).save(tmp_path / "m.wtm")
    assert Model.load(tmp_path / "m.wtm") == model
