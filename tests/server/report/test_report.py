import re

import numpy as np

from tests.support.signal_models import HEAD, one_regime, pump, shifted
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.report.page import write_report


def page_of(samples, folder, labels=None):
    result = backtest(one_regime(), Dataset("pump", samples, labels), explain=True)
    write_report(folder / "report.html", "<b>pump</b>", one_regime(), result)
    return (folder / "report.html").read_text()


def test_the_page_shows_the_score_each_incident_and_the_figures(tmp_path):
    labels = np.full(5000, "normal", object)
    labels[2000:2100] = "worn"
    page = page_of(shifted(pump(5000), HEAD, slice(2000, 2100), 1), tmp_path, labels)
    assert re.findall(r"Chart of (\w+)", page) == ["Score", "Score", HEAD]
    assert re.search(r'class="expected" d="M[\d. ]+h0L', page)
    for text in ("head is ", "Faults caught", "labelled as faulty"):
        assert text in page


def test_the_page_stands_alone_and_text_stays_text(tmp_path):
    page = page_of(pump(1), tmp_path)
    assert not re.search(r"<script|https?:|src=|<link|<b>", page)
    assert "&lt;b&gt;pump" in page
