from collections import Counter
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from wheeltap_edge.clock.align import Aligner
from wheeltap_edge.clock.grid import Grid, fit_grid
from wheeltap_edge.clock.timeline import TOO_FAST
from wheeltap_edge.readings import ABSENT, BAD, Samples
from wheeltap_proto.times import SECOND

NAMES = ("flow", "amps")
GRID = Grid(period=SECOND, stale_after=(5 * SECOND, 5 * SECOND))


def samples(*rows, names=NAMES):
    table = np.array(rows, float).reshape(len(rows), len(names) + 1)
    return Samples(names, np.round(table[:, 0] * SECOND).astype(np.int64), table[:, 1:])


def steady(seconds):
    return samples(*[(second, second, 1) for second in seconds])


def seconds_of(rows):
    return (rows.times / SECOND).tolist()


def test_a_complete_sample_passes_at_once_whatever_the_order_and_spelling_of_its_names():
    rows = Aligner(NAMES, GRID).feed(samples((0.3, 9, 2, 1), names=("extra", " AMPS", "flow")))
    assert (seconds_of(rows), rows.values.tolist()) == ([0.3], [[1, 2]])


def test_tags_sent_apart_make_one_row_when_the_last_has_come():
    aligner = Aligner(NAMES, GRID)
    assert len(aligner.feed(samples((0, 1, ABSENT)))) == 0
    assert aligner.feed(samples((0.1, ABSENT, 2))).values.tolist() == [[1, 2]]


def test_a_slow_tag_is_held_until_stale_and_a_bad_one_is_not_held():
    aligner = Aligner(NAMES, GRID)
    rows = aligner.feed(samples((0, 0, 7), *[(t, t, ABSENT) for t in range(1, 7)], (7, BAD, 8)))
    assert_array_equal(rows.values[:, 1], [7, 7, 7, 7, 7, 7, np.nan, 8])
    assert np.argwhere(rows.bad).tolist() == [[7, 0]]
    assert np.isnan(rows.values[7, 0])


def test_time_that_begins_again_drops_what_was_held():
    rows = Aligner(NAMES, GRID).feed(samples((100, 1, 7), (5, 2, ABSENT), (6, 3, ABSENT)))
    assert seconds_of(rows) == [100, 5]
    assert_array_equal(rows.values, [[1, 7], [2, np.nan]])


def test_faster_data_is_thinned_to_the_grid_and_slower_data_is_marked():
    rows = Aligner(NAMES, GRID).feed(steady(np.arange(1000) / 10))
    assert set(np.diff(rows.times[10:])) == {SECOND}
    assert rows.skipped[TOO_FAST] == 1000 - len(rows)
    aligner = Aligner(NAMES, GRID)
    assert aligner.feed(steady(range(0, 600, 6))).slow.tolist() == [False] * 2 + [True] * 98
    assert "too slowly for a model trained on one every 1s" in aligner.problems[0]
    assert (len(aligner.feed(steady([595, 596]))), aligner.problems) == (2, [])


def test_where_only_changes_are_sent_nothing_goes_stale_or_waits_after_a_pause():
    aligner = Aligner(NAMES, GRID)
    changes = samples((0, 1, 7), (3600, 2, ABSENT), (7200, 3, 8))
    assert aligner.feed(replace(changes, held=True)).values.tolist() == [[1, 7], [2, 7], [3, 8]]


def test_a_backlog_of_undated_samples_is_scored_in_full():
    backlog = replace(steady(np.arange(1000) / 1e6), dated=False)
    assert len(Aligner(NAMES, GRID).feed(backlog)) == 1000


def test_a_mismatch_names_the_nearest_live_signal():
    aligner = Aligner(NAMES, GRID)
    aligner.feed(samples((0, 1, 2), names=("flow", "motor_amps")))
    assert "'amps' (nearest: 'motor_amps')" in aligner.problems[0]


def test_the_grid_follows_the_fastest_signal_and_holds_slow_ones_longer():
    history = samples(*[(2 * t, t, ABSENT if t % 30 else 1) for t in range(300)])
    assert fit_grid([history], NAMES) == Grid(
        period=2 * SECOND, stale_after=(10 * SECOND, 300 * SECOND)
    )


steps = st.sampled_from([1, 1, 1, 1, 0, 0.1, 0.1, -2, 4, 500, -500])
cells = st.sampled_from([1, 2, 3, 4, ABSENT, BAD])


@given(st.lists(st.tuples(steps, cells, cells), min_size=1, max_size=80), st.integers(1, 7))
def test_batching_and_restarts_never_change_the_rows(moves, size):
    stream = samples(*moves)
    stream = Samples(NAMES, np.cumsum(stream.times), stream.values)

    def run(size):
        aligner, parts = Aligner(NAMES, GRID), []
        for start in range(0, len(stream), size):
            parts.append(aligner.feed(stream.take(slice(start, start + size))))
            saved, aligner = aligner.snapshot(), Aligner(NAMES, GRID)
            aligner.restore(saved)
        parts.append(aligner.finish())
        table = np.concatenate([np.column_stack([part.times, part.values]) for part in parts])
        return table, sum((part.skipped for part in parts), Counter())

    (whole, skipped), (batched, skipped_in_batches) = run(len(stream)), run(size)
    assert_array_equal(batched, whole)
    assert skipped_in_batches == skipped
