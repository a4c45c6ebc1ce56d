import pytest

from tests.support.console import Console


@pytest.fixture
def console(tmp_path):
    with Console(tmp_path / "server") as running:
        yield running
