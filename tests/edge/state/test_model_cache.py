from tests.support.signal_models import one_regime
from wheeltap_edge.state.model_cache import ModelCache
from wheeltap_proto.assets import AssetConfig, Assigned


def test_what_could_not_be_written_is_written_once_it_can_be(tmp_path):
    model, obstacle = one_regime(), tmp_path / "assignment.json"
    assignment = [Assigned(config=AssetConfig(name="pump"), model=model.version)]
    cache = ModelCache(tmp_path)
    cache.add(model)
    obstacle.mkdir()
    cache.store(assignment, also_hold=[])
    assert "a restart brings back the previous models" in cache.problem
    obstacle.rmdir()
    cache.write()
    assert cache.problem is None
    assert ModelCache(tmp_path).stored_assignment() == assignment
    assert ModelCache(tmp_path).get(model.version).version == model.version


def test_an_assignment_that_a_later_release_stored_is_read(tmp_path):
    (tmp_path / "assignment.json").write_text('[{"config": {"name": "pump", "new": 1}}]')
    assert ModelCache(tmp_path).stored_assignment() == [Assigned(config=AssetConfig(name="pump"))]
