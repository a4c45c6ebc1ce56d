"""A temporary folder for a plant's rows, which goes even if its process is killed."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# It waits for the end of a pipe. In the background it is no child of ours, so it is not killed
# with us, as when Ray cancels a job.
_JANITOR = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$0") &'


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Meanwhile, the temporary files of the whole process go there too."""
    with tempfile.TemporaryDirectory(prefix="wheeltap-rows-") as folder:
        janitor = "sh", "-c", _JANITOR, folder
        with subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True) as started:
            started.wait()
            usual, tempfile.tempdir = tempfile.tempdir, folder
            try:
                yield Path(folder)
            finally:
                tempfile.tempdir = usual
