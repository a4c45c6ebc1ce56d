"""Reading uploaded files as the file commands would, under the names that they were given."""

import re
from collections.abc import Callable
from pathlib import Path

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.fleet.jobs.scratch import scratch_folder
from wheeltap_server.fleet.jobs.task import Reading
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.reading import read_tables

Fetch = Callable[[str, Path], None]  # makes a file on the server readable at a path here


def read_files(reading: Reading, fetch: Fetch) -> list[Dataset]:
    if not reading.files:
        return []
    with scratch_folder() as folder:
        paths = [folder / str(n) / Path(file.name).name for n, file in enumerate(reading.files)]
        try:
            for path, file in zip(paths, reading.files, strict=True):
                path.parent.mkdir()
                fetch(file.path, path)
            return read_tables(paths, reading.table, reading.manifest)
        except (WheeltapError, OSError, ValueError) as error:
            raise WheeltapError(
                re.sub(rf"{re.escape(str(folder))}/\d+/", "", str(error))
            ) from error
