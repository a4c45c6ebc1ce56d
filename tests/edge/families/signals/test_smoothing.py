import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wheeltap_edge.families.signals.smoothing import Ewma
from wheeltap_edge.families.signals.spec import SignalDetection

RAW_SCORES = st.lists(st.floats(0, 1e9, width=32) | st.just(math.nan), max_size=40)


@settings(derandomize=True)
@given(RAW_SCORES)
def test_a_score_is_on_its_own_rows_side_of_the_threshold(raw_scores):
    for raw, score in zip(raw_scores, Ewma().scores(raw_scores, SignalDetection()), strict=True):
        assert (score > 1, score > 0) == (raw > 1, not math.isnan(raw))


@pytest.mark.parametrize(("blip", "lasting"), [(0.9, 0.6), (50, 4)])
def test_what_lasts_ranks_above_a_stronger_blip(blip, lasting):
    scores = Ewma().scores([0.3] * 20 + [blip] + [0.3] * 20 + [lasting] * 20, SignalDetection())
    assert scores[20] < scores[-1] == pytest.approx(lasting, rel=0.05)
