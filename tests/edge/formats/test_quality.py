"""Qualities, for a value or a whole message. The shapes follow each maker's docs or source."""

import pytest

from tests.support.payloads import ISO, MILLIS, TIME, decoder, message, read, rows
from wheeltap_edge.readings import BAD

SUCCEEDED = "The operation succeeded. StatusGood (0x0)"
FAILED = "A low level communication error occurred. StatusBadCommunicationError (0x80050000)"
TOO_FEW = "It has less than the required number of Good sources. StatusUncertain (0x40950000)"
UA_BAD = 0x80000000


def data_set(payload, **header):
    return {"Messages": [{"DataSetWriterId": 4, "Timestamp": ISO, **header, "Payload": payload}]}


def wrapped(key):
    return lambda code: {"Flow": {"value": 31.8, key: code, "ts": MILLIS}}


def flat(key):
    return lambda code: {"ts": MILLIS, "Flow": 31.8, key: code}


# Each makes a message from a code; then come good codes, and bad ones.
SPELLINGS = {
    "Telegraf's line protocol": (
        lambda code: f'opcua,id=ns\\=3;s\\=F Flow=31.8,Quality="{code}" {TIME * 1000}',
        [SUCCEEDED, "OK (0x0)"],
        [FAILED, TOO_FEW],
    ),
    "Telegraf's JSON": (
        lambda code: {"fields": {"Flow": 31.8, "Quality": code}, "name": "ua", "timestamp": MILLIS},
        [SUCCEEDED],
        [FAILED],
    ),
    "Telegraf's tags": (
        lambda code: {"fields": {"Flow": 31.8}, "tags": {"quality": code}, "timestamp": MILLIS},
        ["192", "Good"],
        ["0", "Bad"],
    ),
    "a line's tag": (lambda code: f"m,quality={code} Flow=31.8 {MILLIS}", [192], [24]),
    "a line's value": (lambda code: f"Flow value=31.8,quality={code}i {MILLIS}", [192], [0]),
    "a data set's status": (
        lambda code: data_set({"Flow": 31.8}, Status=code),
        [0, {"Code": 0}],
        [UA_BAD, 0x40000000, {"Code": UA_BAD, "Symbol": "Bad"}],
    ),
    "a status code": (
        wrapped("StatusCode"),
        [0, {}, 0x00960000, "Good_LocalOverride", "0x00000000", {"value": 0}, "StatusCode(Good)"],
        [UA_BAD, -UA_BAD, "0x80050000", {"value": UA_BAD}, "StatusCode(BadTimeout)", "Not good"],
    ),
    "a quality": (
        wrapped("quality"),
        [True, 192, 216, "OPC_QUALITY_GOOD", "0xC0", "No error"],
        [False, 0, 24, 64, 500, "0x00", "Comm Failure", "Uncertain_LastUsableValue", "Bad (0x0)"],
    ),
    "an alarm state": (wrapped("status"), ["ok", "HIGH", "warning"], ["offline", "error"]),
    "Siemens": (
        lambda code: {"seq": 7, "vals": [{"id": "Flow", "qc": code, "ts": ISO, "val": 31.8}]},
        [2, 3],
        [0, 1],
    ),
    "Siemens' time series": (
        lambda code: {
            "seq": 7,
            "records": [{"rseq": 1, "ts": ISO, "vals": [{"id": "Flow", "qc": code, "val": 31.8}]}],
        },
        [3],
        [0],
    ),
    "OPC DA's, beside the signals": (flat("quality"), [192, 216], [0, 24]),
    "a flag beside the signals": (flat("Quality"), [True], [False]),
    "one signal's": (flat("Flow_quality"), [192], [0]),
    "one signal's, in words": (flat("Flow.Quality"), ["Good"], ["Bad"]),
    "a header's": (
        lambda c: {"Flow": 31.8, "meta": {"ts": MILLIS, "quality": c}},
        ["Good"],
        ["Bad"],
    ),
    "an envelope's": (
        lambda code: {"quality": code, "rows": [{"ts": MILLIS, "Flow": 31.8}]},
        ["Good"],
        ["Bad"],
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_tells_good_from_bad_also_once_the_shape_is_learned(spelling):
    make, good, bad = SPELLINGS[spelling]
    for first in good:
        reader = decoder()
        for code in [first, first, *bad, *good]:
            decoded = reader.decode([message(make(code))])
            assert rows(decoded) == [(TIME, {"Flow": BAD if code in bad else 31.8})], code
            assert not decoded.problems, code


@pytest.mark.parametrize(
    "lost",
    [
        data_set({"Flow": {"Status": {"Code": 2147811328}}}),
        data_set({"Flow": {"Status": UA_BAD, "SourceTimestamp": ISO}}),
        {"timestamp": MILLIS, "tags": [{"name": "Flow", "error": 2014}]},
        {"timestamp": MILLIS, "tags": [{"name": "Flow", "quality": "Bad"}]},
    ],
)
def test_a_tag_with_an_error_in_place_of_its_value_is_bad(lost):
    assert read(lost) == [(TIME, {"Flow": BAD})]


@pytest.mark.parametrize(
    ("make", "code"),
    [(wrapped("quality"), "Premium"), (wrapped("status"), 404), (flat("quality"), "B")],
)
def test_a_quality_that_is_not_understood_is_bad_and_named(make, code):
    decoded = decoder().decode([message(make(code))])
    assert rows(decoded) == [(TIME, {"Flow": BAD})]
    [problem] = decoded.problems
    assert f"'{code}' is not understood" in problem
    for remedy in [{"good_quality": (str(code),)}, {"ignore": ("quality", "status")}]:
        assert read(make(code), **remedy) == [(TIME, {"Flow": 31.8})]


def test_a_products_quality_and_a_machines_status_stay_signals():
    for signals in [{"quality": 97.5, "status": 3}, {"quality": 0, "status": 0x80008237}]:
        signals |= {"good": 192, "qc": 0, "air": 21.5, "air_quality": 55}
        assert read({"ts": MILLIS, **signals}) == [(TIME, signals)]
    assert read({"ts": MILLIS, "motor": {"status": "running"}}) == [(TIME, {"motor.status": 1})]


def test_a_status_that_was_a_signal_is_a_quality_when_opc_ua_says_bad():
    sent = [message(flat("status")(code)) for code in (0, 0, UA_BAD)]
    assert [values["Flow"] for _, values in rows(decoder().decode(sent))] == [31.8, 31.8, BAD]


def test_a_quality_of_0_is_bad_once_there_has_been_a_192():
    sent = [message(flat("quality")(code)) for code in (0, 0, 192, 0)]
    assert [values["Flow"] for _, values in rows(decoder().decode(sent))] == [31.8] * 3 + [BAD]
