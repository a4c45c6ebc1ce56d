"""The `wheeltap` command."""

from wheeltap_edge.cli.command import new_app, run_app
from wheeltap_server.cli import files, server
from wheeltap_server.cli.remote import agents, assets, faults, incidents, jobs, models, users

app = new_app("Anomaly detection for a plant's sensor and network streams.")
files.register(app)
server.register(app)
app.add_typer(agents.app, name="agent")
app.add_typer(assets.app, name="asset")
app.add_typer(models.app, name="model")
app.add_typer(jobs.app, name="job")
app.add_typer(incidents.app, name="incident")
app.add_typer(faults.app, name="fault")
app.add_typer(users.app, name="user")


def main() -> None:
    run_app(app)
