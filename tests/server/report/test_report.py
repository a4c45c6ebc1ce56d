import re

import numpy as np

from tests.support.press import press_model, sensed
from tests.support.signal_models import HEAD, HEAT, NAMES, one_regime, pump, shifted
from wheeltap_proto.training import Tuning
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.tuning import tune
from wheeltap_server.report.page import write_report


def page_of(samples, folder, labels=None, model=None):
    model = model or one_regime()
    result = backtest(model, Dataset("pump", samples, labels), explain=True)
    write_report(folder / "report.html", "<b>pump</b>", model, result)
    return (folder / "report.html").read_text()


def test_the_page_shows_the_score_each_incident_and_the_figures(tmp_path):
    labels = np.full(5000, "normal", object)
    labels[2000:2100] = "worn"
    page = page_of(shifted(pump(5000), HEAD, slice(2000, 2100), 1), tmp_path, labels)
    assert re.findall(r"Chart of (\w+)", page) == [
        "Score",
        HEAD,
        *(name for name in NAMES if name != HEAD),
        "Score",
        HEAD,
    ]
    assert re.search(r'class="expected" d="M[\d. ]+h0L', page)
    for text in ("head is ", "Faults caught", "labelled as faulty"):
        assert text in page


def test_the_page_stands_alone_and_text_stays_text(tmp_path):
    page = page_of(pump(1), tmp_path)
    assert not re.search(r"<script|https?:|src=|<link|<b>", page)
    assert "&lt;b&gt;pump" in page


def test_it_opens_with_what_to_do_the_gravest_first_and_a_recurring_case_once(tmp_path):
    samples = shifted(pump(12_000), HEAT, slice(11_500, None), np.linspace(0, 15, 500))
    for start in (100, 4000, 8000):
        shifted(samples, HEAD, slice(start, start + 50), -0.3)
    page = page_of(samples, tmp_path, model=tune(one_regime(), Tuning(limit=("heat < 70",))))
    tasks = re.findall(r"<h3>(.*): (.*)</h3>", page)
    assert [title for _, title in tasks] == ["heat high", "head low"]
    assert tasks[0][0].startswith("Repair before ")
    assert re.search("It is one of [34] like it", page)


def test_with_no_incident_it_still_shows_every_signal_and_how_closely_it_is_watched(tmp_path):
    page = page_of(pump(300), tmp_path)
    assert re.findall(r"Chart of (\w+)", page) == ["Score", *NAMES]
    cells = re.search(r"<td>head(.*)", page)[1].split('<td class="number">')
    low, _, high = cells[1].split()
    assert 2.5 < float(low) < float(high) < 3.3
    assert 0.01 < float(cells[3]) <= float(cells[2]) < 0.3


def test_a_model_of_cycles_is_listed_by_its_signals_with_their_limits_and_incidents(tmp_path):
    model = tune(press_model(), Tuning(limit=("force < 500", "force level > 100")))
    page = page_of(sensed(12, 1, dents=[5]), tmp_path, model=model)
    cells = re.search(r"<td>force(<td.*?)<tr", page)[1].split('<td class="number">')
    _, read, dent, _, limits, incidents = cells
    assert (limits, incidents[0]) == ("level &gt; 100, &lt; 500", "1")
    assert 390 < float(read.split()[-1]) < 430
    assert 5 < float(dent) < 40
