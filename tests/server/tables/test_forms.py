import gzip
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support.forms import file_forms, workbook
from tests.support.history import pump, pump_model, write_csv
from wheeltap_edge.readings import ABSENT, BAD, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables import files
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_tables

RUN = pump(120, seed=1, fault=slice(60, 90))
FORMS = file_forms(RUN)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file_with_no_options(read, form):
    samples = read(FORMS[form]).readings
    columns = dict(zip(map(str.lower, samples.names), samples.values.T, strict=True))
    assert sorted(columns) == sorted(RUN.names)
    assert_array_equal(samples.times, RUN.times)
    assert_array_equal(np.column_stack([columns[name] for name in RUN.names]), RUN.values)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_scores_also_when_read_in_blocks(read, form, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 2000)
    model = pump_model()
    dataset = read(FORMS[form], manifest=model.manifest)
    clean = backtest(model, Dataset("run", RUN)).scores
    assert clean.anomaly.any()
    assert_array_equal(backtest(model, dataset).scores.score, clean.score)


@pytest.mark.parametrize("word", ["#N/A", "#DIV/0!", "NULL"])
def test_an_error_in_a_workbook_is_a_bad_value_as_in_a_csv(read, word):
    cells = zip(RUN.times.tolist(), [1.23456789012, word, "", 4.0], strict=False)
    book = workbook({"data": [["time", "flow", "head"], *([*row, 2.0] for row in cells)]})
    assert_array_equal(read(book).readings.values[:, 0], [1.23456789012, BAD, ABSENT, 4])


def test_files_that_each_hold_one_signal_are_one_dataset(tmp_path):
    paths = [
        write_csv(tmp_path / f"{name}.csv", Samples((name,), RUN.times, RUN.values[:, [column]]))
        for column, name in enumerate(RUN.names)
    ]
    [dataset] = read_tables(paths, TableOptions())
    assert_array_equal(dataset.readings.values, RUN.values)


def test_files_of_the_same_signals_stay_apart_and_are_spelled_alike(tmp_path):
    for form in ("plain.csv", "report.csv"):
        (tmp_path / form).write_bytes(FORMS[form])
    datasets = read_tables([tmp_path / "plain.csv", tmp_path / "report.csv"], TableOptions())
    assert [dataset.readings.names for dataset in datasets] == [RUN.names] * 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_an_error_that_names_the_option(read, encoding):
    content = "time,°C\n2026-01-02 08:00:00,1.5\n".encode(encoding)
    with pytest.raises(WheeltapError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).readings.names == ("°C",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"MATLAB 5.0 MAT-file" + bytes(range(256)) * 4, "not a format that wheeltap reads"),
        (b"\x0c\xa5\x01\x00" + b"\x02\0\0\0\x11\0" * 50, "not a format that wheeltap reads"),
        (b"time,flow\n", "no rows"),
        (b"time,note\n2026-01-02 08:00,fine\n", "no columns of numbers"),
        (b"time,flow\n2026-01-02 08:00,1\n2026-01-02 08:01,31,8\n", "more cells than the header"),
        (
            b"time,flow\n2026-01-02 08:00,31,8\n2026-01-02 08:01,31,9\n",
            "more cells than the header",
        ),
        (gzip.compress(FORMS["plain.csv"])[:-20], "damaged"),
        (FORMS["table.parquet"][:-20], "not readable Parquet"),
        (FORMS["book.xlsx"][:-20], "not a readable workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(read, content, cause):
    with pytest.raises(WheeltapError, match=cause):
        read(content)


PIECES = st.sampled_from(
    [*',;\t\n"#{}[]: ', "", "time", "value", "tag", "quality", "label", "1", "-2.5", "1,234",
     "1e999", "Bad", "2026-01-02", "2026-01-02 08:00:00", "01/02/26 8:00", "09:00:00", "1767340800"]
)  # fmt: skip


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(PIECES, max_size=4).map(",".join), min_size=1, max_size=5))
def test_any_text_is_read_or_refused_with_a_message(read, lines):
    with suppress(WheeltapError):
        assert len(read(*lines).readings) > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["a,b,c,d,e\nf,g,h\n0,0,,1.5\n1,0,,2.5\n2,0,,3.5", "elapsed\n-1e308\n1e308"]
)
def test_what_random_tables_once_broke_is_read_or_refused(read, text):
    with suppress(WheeltapError):
        assert len(read(text).readings) > 0
