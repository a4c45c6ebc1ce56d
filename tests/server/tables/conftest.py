import pytest

from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_table


@pytest.fixture
def read(tmp_path):
    """Reads lines of text, or bytes, as a file."""

    def run(*lines, manifest=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(lines[0] if isinstance(lines[0], bytes) else "\n".join(lines).encode())
        return read_table(path, TableOptions(**options), manifest)

    return run
