from contextlib import closing

import pytest

from tests.support.console import open_fleet


@pytest.fixture
def fleet(tmp_path):
    with closing((opened := open_fleet(tmp_path)).store):
        yield opened
