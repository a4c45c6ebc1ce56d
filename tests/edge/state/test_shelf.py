from tests.support.signal_models import one_regime
from wheeltap_edge.state.shelf import Shelf
from wheeltap_proto.assets import AssetConfig, Assigned


def test_what_could_not_be_written_is_written_once_it_can_be(tmp_path):
    model, obstacle = one_regime(), tmp_path / "assignment.json"
    assignment = [Assigned(config=AssetConfig(name="pump"), model=model.version)]
    shelf = Shelf(tmp_path)
    shelf.add(model)
    obstacle.mkdir()
    shelf.store(assignment, also_hold=[])
    assert "a restart brings back the previous models" in shelf.problem
    obstacle.rmdir()
    shelf.write()
    assert shelf.problem is None
    assert Shelf(tmp_path).stored_assignment() == assignment
    assert Shelf(tmp_path).get(model.version).version == model.version
