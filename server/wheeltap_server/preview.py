"""What `wheeltap inspect` shows of uploaded files, before the server trains on them.

It runs as a process of its own, so that no file can use up the server's memory.
"""

import io
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import msgspec

from wheeltap_edge.names import quoted
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.cli.display import show_read
from wheeltap_server.cli.inspection import show_dataset
from wheeltap_server.fleet.jobs.reading import read_files
from wheeltap_server.fleet.jobs.task import Preview, Reading


def preview(reading: Reading) -> Preview:
    datasets = read_files(reading, lambda upload, path: path.symlink_to(upload))
    for name in reading.table.ignore:
        # A file may lack a column that another has. One that none has is a slip of the keys.
        note = f"no column {name!r} to ignore"
        if sum(note in each for d in datasets for each in d.notes) >= len(reading.files):
            raise WheeltapError(f"there is no column {quoted(name)}: check --ignore")
    with redirect_stdout(io.StringIO()) as shown:
        for dataset in datasets:
            show_read(dataset)
            show_dataset(dataset)
    names = dict.fromkeys(name for dataset in datasets for name in dataset.readings.names)
    return Preview(shown.getvalue(), tuple(names))


if __name__ == "__main__":
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, Linux ends this
    try:
        asked = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Reading)
        sys.stdout.buffer.write(msgspec.msgpack.encode(preview(asked)))
    except WheeltapError as error:
        sys.exit(str(error))
