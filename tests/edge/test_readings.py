import numpy as np
import pytest

from wheeltap_edge.readings import Records, pack, unpack


def test_records_that_claim_more_rows_than_they_hold_are_refused():
    sound = Records(2, np.arange(2), {"bytes": np.ones(2)}, {})
    assert unpack(pack(sound)).numbers["bytes"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="stated number of rows"):
        unpack(pack(Records(10**10, sound.times, sound.numbers, {})))
