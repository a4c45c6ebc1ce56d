"""Files that are too large, and files that only just fit."""

import gzip

import numpy as np
import pytest

from tests.support.traffic import START, as_lines, first
from wheeltap_edge.readings import join, pack, unpack
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.demo.flows import Network
from wheeltap_server.tables import files, json_rows, scan, values


def test_a_small_gzip_of_400_million_rows_is_refused_after_its_first_blocks(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 1 << 20)
    counted = []
    count = scan.Scan.count
    monkeypatch.setattr(scan.Scan, "count", lambda *a, **k: counted.append(a) or count(*a, **k))
    rows = gzip.compress(b"1767225600,1,2,3,4\n" * 100_000)
    with pytest.raises(WheeltapError, match="over the limit of 100,000,000 rows"):
        read(gzip.compress(b"time,a,b,c,d\n") + rows * 4000)
    assert len(counted) < 10


def test_the_limit_counts_the_rows_that_are_chosen(read, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ROWS", 10)
    lines = ["time,line,flow", *(f"{1767225600 + n},{'ab'[n // 10]},1.5" for n in range(20))]
    assert len(read(*lines, where={"line": "a"}).readings) == 10
    with pytest.raises(WheeltapError, match="over the limit"):
        read(*lines)


def test_one_json_document_has_a_limit_of_its_own(read, monkeypatch):
    monkeypatch.setattr(json_rows, "MAX_DOCUMENT_BYTES", 100)
    with pytest.raises(WheeltapError, match="for one JSON document"):
        read("[", *['{"flow": 1},'] * 20, "]")


@pytest.mark.parametrize(
    ("meter", "is_long"),
    [
        (lambda row: row / 10, False),
        (lambda row: 12_345_678.9 + row / 10, True),
        (lambda row: (row > 150) * 12_345_678.9 + row / 10, True),
    ],
)
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_a_large_table_takes_more_than_32_bits_only_for_a_signal_that_needs_them(
    read, monkeypatch, meter, is_long, order
):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(values, "ROOMY_VALUES", 100)
    given = np.array([[31.8 + row % 7, meter(row)] for row in range(300)])
    rows = [f"{1767225600 + at},x,{flow},{total}" for at, (flow, total) in enumerate(given)]
    samples = read("time,remark,flow,meter", *[*rows, "never,x,1,2"][::order]).readings
    assert (samples.values.itemsize, [*samples.remainders]) == (4, [1] * is_long)
    for exact in (unpack(pack(samples)), samples.take(slice(None)), join([samples, samples])):
        np.testing.assert_allclose(exact.values[:300], given, rtol=0, atol=1e-5)


def test_the_steps_between_machines_do_not_hide_that_a_meter_needs_64_bits(read, monkeypatch):
    monkeypatch.setattr(values, "ROOMY_VALUES", 100)
    rows = (f"{1767225600 + at},{unit},{unit}2345678.{at:02}" for at in range(99) for unit in "12")
    second = read("time,unit,meter", *rows, asset_column="unit").by_machine()["2"].readings
    assert second.take(slice(3)).values[:, 0] - 22345678 == pytest.approx([0, 0.01, 0.02], abs=1e-6)


def test_a_flow_log_has_the_same_limit(read, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ROWS", 10)
    lines = as_lines(first(20, Network().normal(START))).decode().splitlines()
    assert len(read(*lines[:10]).readings) == 10
    with pytest.raises(WheeltapError, match="over the limit"):
        read(*lines)
