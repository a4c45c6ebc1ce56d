from datetime import UTC
from types import SimpleNamespace

import pytest
from msgspec.structs import asdict, replace

from wheeltap_edge.incidents.reports import Reporter, closed
from wheeltap_proto.incident import Evidence
from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.times import HOUR
from wheeltap_proto.traffic import Traffic
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.operations import ListIncidents
from wheeltap_server.api.views import IncidentView
from wheeltap_server.cli.remote.common import Remote
from wheeltap_server.cli.remote.incidents import list_
from wheeltap_server.recurring import folded, recurring_cases
from wheeltap_server.report.tasks import tasks_of


def incident(hour, signal="flow", observed=2.0, asset="pump", kind="process", **details):
    signals = (Evidence(signal, observed, 1.0),)
    return Reporter(asset, "model").opened(kind, hour * HOUR, signals=signals, **details)


def titles(incidents):
    return [(case.signature.title, len(case.incidents)) for case in recurring_cases(incidents)]


def test_the_asset_the_signal_and_its_direction_make_a_case():
    others = incident(3, observed=0.0), incident(4, "heat"), incident(5, asset="fan")
    stuck = incident(6, observed="stuck", kind="data")
    assert titles([incident(1), *others, stuck, incident(2, class_="unknown")]) == [
        ("flow high", 2),
        ("flow low", 1),
        ("heat high", 1),
        ("flow high", 1),
        ("flow stuck", 1),
    ]


def test_a_name_outranks_the_signals_and_takes_in_the_incident_that_taught_it():
    taught = incident(1)
    case = EarlierCase(source="fault 1", start=taught.start, end=taught.start, incident=taught.id)
    later = incident(3, "heat", class_="leak", earlier_case=case)
    assert titles([later, incident(2), taught]) == [("leak", 2), ("flow high", 1)]


def test_traffic_goes_by_its_class_and_source():
    scan = incident(1, kind="traffic", class_="scan", traffic=Traffic(source="192.0.2.7", count=9))
    other = replace(scan, traffic=Traffic(source="192.0.2.8", count=9))
    assert titles([scan, scan, other]) == [("scan from 192.0.2.7", 2), ("scan from 192.0.2.8", 1)]


def test_a_case_knows_its_first_latest_and_gravest():
    early, grave, late = (incident(n, peak_score=peak) for n, peak in enumerate([2, 9, 3]))
    [case] = recurring_cases([late, early, grave])
    assert (case.first, case.gravest, case.latest) == (early, grave, late)


def test_a_task_is_of_the_incident_that_is_still_open_though_a_later_one_has_ended():
    standing, brief = incident(1, class_="leak"), incident(2, "heat", class_="leak")
    [task] = tasks_of([standing, closed(brief, 3 * HOUR)], UTC)
    assert (task.shown, task.advice) == (standing, "Inspect")


def test_a_list_hides_no_open_incident():
    ended = [replace(incident(hour), state="closed") for hour in (1, 3, 4)]
    rows = folded([*ended, still_open := incident(2)])
    assert [row.incidents for row in rows] == [tuple(ended), (still_open,)]


@pytest.mark.parametrize(("each", "rows"), [(False, 1), (True, 3)])
def test_the_command_lists_a_case_in_one_row(capsys, tmp_path, each, rows):
    ended = [replace(incident(hour, peak_score=9 - hour), state="closed") for hour in (3, 2, 1)]
    views = [IncidentView(**asdict(one)) for one in ended]
    server = Remote(DataFolder(tmp_path))
    server.client = SimpleNamespace(incidents=lambda query, limit: views)
    list_(server, ListIncidents(), each=each)
    _, *lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[0].split()[0]) == (rows, ended[0].id)
    assert (f"3 times since 1970-01-01; the gravest is {ended[2].id}" in lines[0]) != each
