"""What the file commands print."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import rich.progress
from rich.console import Console

from wheeltap_edge.cli.command import printable
from wheeltap_edge.cli.printing import say, show_table
from wheeltap_edge.names import counted, some_names
from wheeltap_edge.readings import Samples
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.incident import Incident, gravity
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.times import format_duration, to_micros
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.progress import Advance, Progress, unreported

if TYPE_CHECKING:
    from wheeltap_server.backtest import Backtest

_INCIDENTS_SHOWN = 20


def show_sentences(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        say(f"  - {sentence}")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """At a terminal only: a log gets the results and nothing else."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield unreported
        return
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.fields[losses]}", markup=False),
    )
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("starting", total=1, losses="")

        def show(advance: Advance) -> None:
            losses = "  ".join(f"{name} {loss:.3g}" for name, loss in advance.losses.items())
            bar.update(
                task, description=printable(advance.stage), completed=advance.done, losses=losses
            )

        yield show


def show_read(dataset: Dataset) -> None:
    readings = dataset.readings
    if isinstance(readings, Samples):
        content = f"{counted(len(readings), 'row')} of {counted(len(readings.names), 'signal')}"
        if dataset.machines is not None:
            content += f", from {counted(len(set(dataset.machines)), 'machine')}"
    else:
        fields = len(readings.numbers) + len(readings.texts)
        content = f"{counted(len(readings), 'record')} of {counted(fields, 'field')}"
    say(f"Read {dataset.name}: {content}.")
    show_sentences(dataset.notes)


def show_saved(model: Model, path: Path) -> None:
    show_findings(model.manifest)
    regimes = [regime.name for regime in model.manifest.regimes]
    knows = f"knows {some_names(regimes)} as normal"
    names = f", and can name {some_names(model.faults)}" if model.faults else ""
    say(f"Wrote {path}: version {model.version}, which {knows}{names}.")


def show_findings(manifest: Manifest) -> None:
    if manifest.findings:
        say("Findings:")
        show_sentences(manifest.findings)
    if not (manifest.lineage and (verdict := manifest.lineage[-1].verdict)):
        return
    say(f"Verdict: {'forced, despite its objections' if verdict.objections else 'sound'}.")
    rows = [
        (
            check.subject,
            check.measure,
            check.evidence,
            "-" if check.before is None else f"{check.before:.1%}",
            f"{check.after:.1%}",
            "passed" if check.passed else "FAILED",
        )
        for check in verdict.checks
    ]
    if rows:
        show_table([("subject", "measure", "evidence", "before", "after", ""), *rows])
    show_sentences(verdict.objections)


def show_backtest(result: "Backtest", path: Path) -> None:
    scores, incidents = result.scores, result.incidents
    say(
        f"Wrote {path}: {counted(len(scores), 'row')}, {int(scores.anomaly.sum()):,} anomalous, "
        f"{counted(len(incidents), 'incident')}."
    )
    show_sentences(result.caveats)
    show_sentences(result.problems)
    if incidents:
        strongest = sorted(incidents, key=gravity, reverse=True)
        shown = sorted(strongest[:_INCIDENTS_SHOWN], key=lambda incident: incident.start)
        say(
            "Incidents:"
            if len(shown) == len(incidents)
            else f"The {len(shown)} strongest incidents:"
        )
        heads = "start (UTC)", "lasted", "kind", "severity", "peak", ""
        rows: list[tuple[str, ...]] = [heads, *map(_incident_row, shown)]
        if scores.asset is not None:
            assets = "asset", *(incident.asset for incident in shown)
            rows = [(asset, *row) for asset, row in zip(assets, rows, strict=True)]
        show_table(rows)
    if result.figures:
        say("Against the labels:")
        show_table(result.figures.as_text().items())


def _incident_row(incident: Incident) -> tuple[str, ...]:
    start, end = incident.start, incident.end
    return (
        f"{start:%Y-%m-%d %H:%M:%S}",
        format_duration(to_micros(end) - to_micros(start)) if end else "open",
        incident.kind,
        incident.severity,
        "-" if incident.peak_score is None else plain(significant(incident.peak_score, 3)),
        incident.summary,
    )
