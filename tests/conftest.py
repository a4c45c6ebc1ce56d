import os

import pytest
from hypothesis import settings

import wheeltap_edge  # noqa: F401  (turns onnxruntime's telemetry off before any test imports it)
from tests.support.mosquitto import Mosquitto
from tests.support.pump import network_model, pump_history, pump_model  # noqa: F401  (fixtures)
from tests.support.shared import FOLDER

_SLOW_FOLDERS = "docs", "extending", "system"

# Tests start hundreds of processes. Each would otherwise compile the product anew where this is
# set, as in many images, and start threads that spin while the other tests need the cores.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.update(RAY_worker_niceness="0")  # or a job waits for the other tests to leave a core

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The long files go first, so that no core is left idle while the last of them ends."""
    items.sort(key=lambda item: item.path.parent.name not in _SLOW_FOLDERS)


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    folder = own if worker_id == "master" else own.parent
    os.environ[FOLDER] = str(folder)
    return folder


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as running:
        yield running


@pytest.fixture
def plant(broker):
    """A client that publishes readings, and hears all that agents say."""
    return broker.client("wheeltap/#")
