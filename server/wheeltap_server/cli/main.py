"""The `wheeltap` command."""

from wheeltap_edge.command import new_app, run_app
from wheeltap_server.cli import files

app = new_app("Anomaly detection for a plant's sensor and network streams.")
files.register(app)


def main() -> None:
    run_app(app)
