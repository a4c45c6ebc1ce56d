"""The `wheeltap` command."""

from wheeltap_edge.cli.command import App, run_app
from wheeltap_server.cli import files, server
from wheeltap_server.cli.remote import assets, fleet, incidents, models, users

app = App("Anomaly detection for a plant's sensor and network streams.")
for on_files in (
    files.train,
    files.learn,
    files.name,
    files.forget,
    files.tune,
    files.score,
    files.inspect,
    files.inventory,
    files.replay,
):
    app.add(on_files, configurable=True)
for command in (
    server.demo,
    server.serve,
    server.status,
    server.audit,
    server.backup,
    server.restore,
):
    app.add(command, configurable=command is server.serve)
app.add_typer(fleet.agents, name="agent")
app.add_typer(assets.app, name="asset")
app.add_typer(models.app, name="model")
app.add_typer(fleet.jobs, name="job")
app.add_typer(incidents.app, name="incident")
app.add_typer(incidents.faults, name="fault")
app.add_typer(fleet.recipients, name="recipient")
app.add_typer(users.app, name="user")


def main() -> None:
    run_app(app)
