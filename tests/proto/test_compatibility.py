import json

from msgspec.structs import replace

from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.compatibility import SETTINGS, Capabilities, read_assignment
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.traffic import AllowRule
from wheeltap_proto.training import TrainOptions


def asset(**settings):
    config = AssetConfig(name="pump", topics=("t",), **settings)
    return Assigned(config=config, maintenance=((1, 2),))


def lacking(*names):
    return Capabilities(settings=SETTINGS - {f"config.{name}" for name in names})


def test_settings_of_a_later_release_are_passed_over_and_named():
    config = {"name": "pump", "topics": ["t"], "new": 1, "payload": {"rename": {"a": "b"}, "x": 2}}
    content = json.dumps([{"config": config, "maintenance": [[1, 2]]}]).encode()
    wanted = asset(payload=PayloadOptions(rename={"a": "b"}))
    assert read_assignment(content) == ([wanted], {"config.new", "config.payload.x"})


def test_what_an_agent_does_not_know_is_left_out_and_named():
    fitted = Capabilities().fit(asset(kind="sound", sources=("opcua:plc",), baseline="1h"))
    assert fitted == (asset(baseline="1h"), ["kind = sound", "sources"])


def test_defaults_and_training_options_need_no_notice():
    explicit_default = json.loads('"24h"')
    wanted = asset(training=TrainOptions(seed=3), baseline=explicit_default)
    assert lacking("training.seed", "baseline").fit(wanted) == (asset(), [])


def test_an_allow_rule_is_never_widened():
    narrow, other = AllowRule(source="192.0.2.1", port=502), AllowRule(source="192.0.2.2")
    wanted = asset(allow=(narrow, other, replace(narrow, source=None)))
    assert lacking("allow.port").fit(wanted) == (asset(allow=(other,)), ["allow.port"])
