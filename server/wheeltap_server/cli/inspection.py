"""What `wheeltap inspect` shows."""

from collections import Counter
from pathlib import Path

import numpy as np

from wheeltap_edge.cli.printing import say, show_table
from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.names import counted, names_a_level, with_unit
from wheeltap_edge.readings import BAD, Floats, Records, Samples, Times
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.times import format_duration, to_iso
from wheeltap_server.cli.display import show_findings
from wheeltap_server.cli.inventory import show_conversations
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.tuning import format_budget, signals_of
from wheeltap_server.report.signals import watch_of

_GAP = 5  # times a signal's usual step
_FEW_LEVELS = 10
_COMMONEST_SHOWN = 4
_RANGE = ("min", "median", "max")
_MODEL_START = b"manifest.json"  # a zip names its first member within its first bytes


def is_model(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError:
        return False  # reading it as a table says why
    return start.startswith(b"PK") and _MODEL_START in start


def show_model(model: Model) -> None:
    manifest, schema = model.manifest, schema_of(model.manifest)
    say(f"Model {model.version}, of {manifest.kind}, in format {model.format}.")
    if schema.grid:
        say(f"Signals, every {format_duration(schema.grid.period)}: {', '.join(schema.names)}")
    else:
        say(f"Fields: {', '.join(schema.names)}")
        say(f"Classes: {', '.join(schema.classes) or 'none; it was trained without labels'}")
    if schema.machines:
        say(f"Machines, by {schema.asset_column!r}: {', '.join(schema.machines)}")
    say("Regimes:")
    show_table((regime.name, counted(regime.rows, "row")) for regime in manifest.regimes)
    if manifest.naming:
        say("Examples of named faults:")
        show_table(
            (each.fault, counted(each.rows, "row"), each.case.source, f"{each.case.start:%F %T}")
            for each in manifest.naming.examples
        )
    say("Lineage:")
    show_table(
        (
            step.action,
            ", ".join(step.regimes + step.faults),
            f"from {step.parent}" if step.parent else "",
        )
        for step in manifest.lineage
    )
    _show_watch(manifest)
    show_findings(manifest)


def _show_watch(manifest: Manifest) -> None:
    """As it is now, whatever the last change was."""
    if spec := signals_of(manifest):
        say(f"At a budget of {format_budget(spec.budget)}:")
        rows = ((each.name, each.step, each.shift, each.limits) for each in watch_of(manifest))
        show_table([("signal", "smallest step", "smallest slow shift", "must stay"), *rows])


def show_dataset(dataset: Dataset) -> None:
    readings = dataset.readings
    if (times := readings.times) is not None:
        span = format_duration(int(np.ptp(times)))
        say(f"From {to_iso(times.min())} to {to_iso(times.max())} ({span}).")
    if isinstance(readings, Samples):
        columns = zip(readings.names, readings.values.T, strict=True)
        rows = [
            {"signal": with_unit(name, readings.units)} | _signal(name, readings.times, values)
            for name, values in columns
        ]
        show_table([*map(list, rows[:1]), *(list(row.values()) for row in rows)])
    else:
        _show_fields(readings)
        show_conversations(dataset)
    if dataset.labels is not None:
        say("Labels:")
        show_table(
            (label or "(unlabelled)", f"{rows:,}")
            for label, rows in Counter(dataset.labels).most_common()
        )


def _signal(name: str, times: Times, values: Floats) -> dict[str, str]:
    good = values[np.isfinite(values)]
    steps = np.diff(times[~np.isnan(values)])
    usual = float(np.median(steps)) if len(steps) else 0
    gaps = steps[steps > _GAP * usual]
    return {
        "kind": _kind(name, good),
        "values": f"{len(good):,}",
        "every": format_duration(usual) if usual else "-",
        "gaps": f"{len(gaps):,}",
        "longest": format_duration(int(gaps.max())) if len(gaps) else "-",
        "bad": f"{np.sum(values == BAD):,}",
        **dict(zip(_RANGE, _range(good), strict=True)),
    }


def _kind(name: str, values: Floats) -> str:
    levels = len(np.unique(values))
    if levels <= 2:
        return ("empty", "constant", "on/off")[levels]
    if (np.diff(values) >= 0).all() and not names_a_level(name):
        return "counter"
    return "stepped" if levels <= min(_FEW_LEVELS, len(values) // _FEW_LEVELS) else "analog"


def _range(values: Floats) -> tuple[str, ...]:
    if not len(values):
        return ("-",) * 3
    return tuple(f"{value:.6g}" for value in np.quantile(values, [0, 0.5, 1]))


def _show_fields(records: Records) -> None:
    rows = [("field", "kind", "missing", "")]
    for name, numbers in records.numbers.items():
        good = numbers[np.isfinite(numbers)]
        described = "min {}, median {}, max {}".format(*_range(good))
        rows.append((name, "number", f"{len(numbers) - len(good):,}", described))
    for name, texts in records.texts.items():
        counts = Counter(texts)
        missing = counts.pop("", 0)
        commonest = ", ".join(text for text, _ in counts.most_common(_COMMONEST_SHOWN))
        rows.append(
            (name, "text", f"{missing:,}", f"{counted(len(counts), 'value')}, such as {commonest}")
        )
    show_table(rows)
