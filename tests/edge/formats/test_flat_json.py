import pytest

from tests.support.payloads import ISO, MILLIS, NOW, TIME, decoder, message, read, rows
from wheeltap_edge.readings import BAD


def test_numbers_may_be_text_or_states():
    payload = {"ts": MILLIS, "flow": 31.8, "amps": " 12,4", "running": True, "valve": "OFF"}
    assert read(payload) == [(TIME, {"flow": 31.8, "amps": 12.4, "running": 1, "valve": 0})]


@pytest.mark.parametrize(
    "stamp",
    [
        MILLIS / 1000,
        MILLIS,
        MILLIS * 1000,
        MILLIS * 1_000_000,
        (MILLIS + 62_135_596_800_000) * 10_000,  # .NET ticks, from the year 1
        str(MILLIS),
        ISO,
        "2026-01-02 08:00:00.2500000",
        "2026-01-02T09:00:00.250000+0100",
        "2026/01/02 08:00:00.25",
        "01/02/2026 08:00:00.25",
        "02/01/2026 08:00:00.25",
    ],
)
def test_one_instant_in_any_spelling_is_one_event_time(stamp):
    decoded = decoder().decode([message({"time": stamp, "flow": 1})] * 3)
    assert rows(decoded) == [(TIME, {"flow": 1})] * 3


@pytest.mark.parametrize("payload", [{"flow": 1}, {"flow": 1, "ts": 1234}, {"flow": 1, "ts": None}])
def test_without_a_date_each_message_gets_its_time_of_receipt(payload):
    decoded = decoder().decode([message(payload)] * 2)
    assert rows(decoded) == [(NOW, {"flow": 1}), (NOW, {"flow": 1})]
    assert not decoded.readings.dated


def test_local_times_run_on_through_the_repeated_hour():
    stamps = [f"2025-10-26T{clock}:00" for clock in ("01:30", "02:00", "02:30", "02:00", "02:30")]
    decoded = decoder(timezone="Europe/Berlin").decode(
        [message({"time": stamp, "flow": 1}) for stamp in stamps]
    )
    assert (decoded.readings.times // 1_000_000 - 1761435000).tolist() == [
        0,
        1800,
        3600,
        5400,
        7200,
    ]


@pytest.mark.parametrize("bad", ["nan", "NaN", "-inf", "null", '"n/a"', "1e999", '"1,234"', '""'])
def test_one_bad_value_costs_only_itself(bad):
    good = f'{{"time":"{ISO}","a":20.5,"b":1}}'
    decoded = decoder().decode([message(p) for p in (good, good.replace(":1}", f":{bad}}}"), good)])
    assert [values for _, values in rows(decoded)] == [{"a": 20.5, "b": b} for b in (1, BAD, 1)]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "empty"),
        (b'{"flow":', "not valid JSON"),
        (b"{}", "no readings"),
        (b'{"time":"noon","flow":1}', "time_format"),
        (b"[" * 100_000, "nested deeper"),
        (b'{"a":' * 20 + b"1" + b"}" * 20, "nested deeper"),
        ([{}] * 50_001, "more samples"),
        (b" " * (5 << 20), "larger than"),
        ({f"s{index}": 1 for index in range(5001)}, "more signals"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_message_is_counted_with_its_reason(payload, reason):
    decoded = decoder().decode([message(payload), message({"time": ISO, "flow": 1})])
    assert rows(decoded) == [(TIME, {"flow": 1})]
    [(said, count)] = decoded.rejected.items()
    assert (reason in said, count) == (True, 1)


def test_a_retained_message_is_no_new_reading():
    reader = decoder()
    reader.decode([message({"time": ISO, "flow": 1})])
    decoded = reader.decode([message({"time": ISO, "flow": 99}, retained=True)])
    assert (rows(decoded), decoded.rejected.total()) == ([], 1)


def test_records_keep_text_and_numbers_apart():
    payloads = [{"time": ISO, "proto": "tcp", "size": {"out": 5}}, {"proto": "udp"}, "oops"]
    decoded = decoder(kind="records").decode([message(payload) for payload in payloads])
    records = decoded.readings
    assert records.times.tolist() == [TIME, NOW]
    assert records.texts["proto"].tolist() == ["tcp", "udp"]
    assert str(records.numbers["size.out"].tolist()) == "[5.0, nan]"
    assert decoded.rejected.total() == 1
