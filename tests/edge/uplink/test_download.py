import hashlib

import pytest

from wheeltap_edge.uplink.download import Download
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import MAX_MODEL_BYTES, Model
from wheeltap_proto.v1.fleet_pb2 import ModelChunk


def whole(content, version, **changes):
    sound = {"size": len(content), "sha256": hashlib.sha256(content).digest(), "data": content}
    return ModelChunk(version=version, **sound | changes)


@pytest.fixture
def model(pump_model):
    return Model.load(pump_model).for_agent()


def test_a_model_is_given_out_once_it_is_whole(model):
    content, download = model.to_bytes(), Download()
    assert download.add(whole(content, model.version, data=content[:100])) is None
    assert download.add(whole(content, model.version, data=content[100:], offset=100)) == model


@pytest.mark.parametrize(
    "damage", [{"sha256": bytes(32)}, {"offset": 1}, {"size": MAX_MODEL_BYTES + 1}]
)
def test_a_damaged_transfer_is_tried_again(model, damage):
    with pytest.raises(WheeltapError, match="trying again"):
        Download().add(whole(model.to_bytes(), model.version, **damage))


def test_another_model_than_the_one_named_is_refused_and_the_stream_goes_on(model):
    download = Download()
    for content, reason in ((model.to_bytes(), model.version), (b"no zip", "damaged")):
        assert download.add(whole(content, "0123456789ab")) is None
        assert reason in str(download.take_refusal())
    assert download.add(whole(model.to_bytes(), model.version)) == model
    assert download.take_refusal() is None
