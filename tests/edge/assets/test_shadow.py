from pathlib import Path

from tests.support import history
from tests.support.staged_fleet import renamed
from wheeltap_edge.assets.models import ScoringModels
from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.model import Model


def test_a_comparison_counts_the_rows_that_the_shadow_really_scored():
    live = history.pump_model()
    records = Model.load(Path(__file__).parents[2] / "formats/1/records.wtm")
    for shadow, scores in ((live, True), (renamed(live, *"abc"), False), (records, False)):
        models = ScoringModels({m.version: m for m in (live, shadow)}.get, lambda *_: None)
        models.assign(
            Assigned(config=AssetConfig(name="a"), model=live.version, shadow=shadow.version)
        )
        models.feed(history.pump(seed=1))
        assert (models.comparison.rows, models.comparison.scored_by_shadow > 0) == (400, scores)
