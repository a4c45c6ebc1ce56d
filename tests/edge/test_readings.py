import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from wheeltap_edge.readings import Records, Samples, pack, unpack


def test_records_that_claim_more_rows_than_they_hold_are_refused():
    sound = Records(2, np.arange(2), {"bytes": np.ones(2)}, {})
    assert unpack(pack(sound)).numbers["bytes"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="stated number of rows"):
        unpack(pack(Records(10**10, sound.times, sound.numbers, {})))


def samples_of(values):
    return Samples(tuple(map(str, range(values.shape[1]))), np.arange(len(values)), values)


DECIMALS = st.builds(round, st.floats(-1e10, 1e10) | st.floats(-9, 9), st.integers(-2, 9))


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0), elements=DECIMALS | st.floats())
)
@example(np.array([[-0.0, np.nan, np.inf, 5e-324, 1.7e308, 999999999.0, 0.1 + 0.2, 0.3]]))
def test_compact_samples_come_back_to_the_last_bit(values):
    found = unpack(pack(samples_of(values), compact=True)).values
    assert (found.shape, found.tobytes()) == (values.shape, values.tobytes())


def test_a_few_digits_take_half_the_space_whatever_the_other_signals_hold():
    values = np.random.default_rng(0).normal(size=(1000, 4))
    for column, (middle, spread, digits) in enumerate([(0.5, 0.01, 7), (-40, 1, 1), (2e7, 99, 0)]):
        values[:, column] = (middle + spread * values[:, column]).round(digits)
    samples = samples_of(values)
    saved = len(pack(samples)) - len(pack(samples, compact=True))
    assert saved == pytest.approx(3 * 1000 * 4, abs=100)


def test_compact_samples_that_claim_more_rows_than_they_hold_are_refused():
    sound = samples_of(np.ones((2, 3)))
    with pytest.raises(ValueError, match="reshape"):
        unpack(pack(Samples(sound.names, np.arange(3), sound.values), compact=True))
