"""The commands that work on files, with no server. Heavy imports wait until one runs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec

from wheeltap_edge.cli.printing import say
from wheeltap_edge.mqtt.broker import BrokerOptions
from wheeltap_proto.assets import PLACEHOLDER
from wheeltap_proto.atomic import taking_turns, write_atomically
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.naming import checked_name
from wheeltap_proto.options import Argument, Option
from wheeltap_proto.payloads import Hold
from wheeltap_proto.training import Normal, TrainOptions, Tuning
from wheeltap_server.api.backtests import Budgets, Lead
from wheeltap_server.cli.budgets import show_budgets
from wheeltap_server.tables.options import TableOptions

if TYPE_CHECKING:
    from wheeltap_server.learn.dataset import Dataset

Files = Annotated[
    list[Path], Argument("CSV, TSV, Parquet, JSON Lines, xlsx, flow logs or captures.", "FILE")
]
ModelPath = Annotated[Path, Argument(metavar="MODEL")]
ModelOut = Annotated[Path, Option("The model file to write.", "MODEL")]


def train(files: Files, out: ModelOut, training: TrainOptions, table: TableOptions) -> None:
    """Learn what is normal from files, and write a model."""
    from wheeltap_server.cli import display

    _check_output(out, files)
    datasets = _read(files, table.for_training(training))
    with display.progress_bar() as progress:
        from wheeltap_server.learn.training import train

        model = train(datasets, training, progress, kind=table.kind)
    model.save(out)
    display.show_saved(model, out)


def learn(
    model: ModelPath,
    files: Files,
    out: ModelOut,
    training: TrainOptions,
    table: TableOptions,
    regime: Annotated[
        str | None, Option("The regime to add or extend; else a new one.", "NAME")
    ] = None,
    check: Annotated[tuple[Path, ...], Option("Real rows to judge the update by.", "FILE")] = (),
    fault: Annotated[
        tuple[Path, ...], Option("A confirmed fault, which must stay caught.", "FILE")
    ] = (),
    force: Annotated[bool, Option("Keep an update that fails its checks.")] = False,
) -> None:
    """Teach a model that these files are normal too, without its old data."""
    from wheeltap_server.cli import display

    with taking_turns(out):
        old = Model.load(model)
        _check_output(out, [*files, *check, *fault])
        datasets, checks, faults = _read_for_update([files, check, fault], table, old.manifest)
        for dataset in datasets:
            dataset.refuse_other_signals(old.manifest)
        with display.progress_bar() as progress:
            from wheeltap_server.learn.training import learn

            new = learn(
                old,
                datasets,
                training,
                regime=regime,
                checks=checks,
                faults=faults,
                force=force,
                progress=progress,
            )
        new.save(out)
    if new is old:
        say(f"The model has learned these rows already. {out} holds it unchanged.")
    else:
        display.show_saved(new, out)


def name(
    model: ModelPath,
    files: Files,
    fault: Annotated[str, Option("What these rows are an example of.", "NAME")],
    out: ModelOut,
    table: TableOptions,
    normal: Normal = None,
) -> None:
    """Teach a model a fault's name, which later incidents like it then carry."""
    from wheeltap_server.cli import display

    fault = checked_name(fault)
    with taking_turns(out):
        old = Model.load(model)
        _check_output(out, files)
        datasets = _read(files, table, old.manifest)
        with display.progress_bar() as progress:
            from wheeltap_server.learn.naming.training import name, remember

            new = name(old, [remember(old, d, fault, normal=normal) for d in datasets], progress)
        new.save(out)
    if new is old:
        say(f"The model knows these rows by that name already. {out} holds it unchanged.")
    else:
        display.show_saved(new, out)


def forget(
    model: ModelPath,
    out: ModelOut,
    regime: Annotated[str | None, Option("The regime that is no longer normal.", "NAME")] = None,
    fault: Annotated[str | None, Option("The fault's name that is wrong.", "NAME")] = None,
) -> None:
    """Remove one regime from a model, or one fault's name."""
    from wheeltap_server.cli import display

    if (regime is None) == (fault is None):
        raise WheeltapError("say what to forget: give either --regime or --fault")
    with taking_turns(out):
        old = Model.load(model)
        _check_output(out, [])
        with display.progress_bar() as progress:
            from wheeltap_server.learn.naming.training import forget_name
            from wheeltap_server.learn.training import forget

            if fault is None:
                new = forget(old, regime or "", progress)
            else:
                new = forget_name(old, fault, progress)
        new.save(out)
    display.show_saved(new, out)


def tune(model: ModelPath, out: ModelOut, tuning: Tuning) -> None:
    """Change a model's budget, limits or units, without its history."""
    from wheeltap_server.cli import display
    from wheeltap_server.learn.signals.tuning import require_change, tune

    require_change(tuning)
    with taking_turns(out):
        old = Model.load(model)
        _check_output(out, [])
        new = tune(old, tuning)
        new.save(out)
    if new is old:
        say(f"The model is so already. {out} holds it unchanged.")
    else:
        display.show_saved(new, out)


def score(
    model: ModelPath,
    files: Files,
    out: Annotated[Path, Option("The scores to write.", "SCORES.csv")],
    table: TableOptions,
    report: Annotated[Path | None, Option("Also write a page with charts.", "REPORT.html")] = None,
    incidents: Annotated[
        Path | None,
        Option("Also write the incidents, as JSON Lines or, to a .csv, as CSV.", "FILE"),
    ] = None,
    events: Annotated[
        Path | None, Option("A failure log to judge by, with start, end and name.", "EVENTS.csv")
    ] = None,
    budgets: Budgets = (),
    lead: Lead = None,
    normal: Normal = None,
    hold: Hold = False,
) -> None:
    """Score a file as an agent would, and give figures if it has labels or a failure log."""
    from wheeltap_edge.families.registry import schema_of
    from wheeltap_server.api.export import EXPORTERS
    from wheeltap_server.backtest import backtest
    from wheeltap_server.cli import display
    from wheeltap_server.events import Trial
    from wheeltap_server.tables.failure_log import read_events
    from wheeltap_server.tables.reading import combine
    from wheeltap_server.tables.scores_file import identifiers, write_scores

    loaded = Model.load(model)
    outputs = [path for path in (out, report, incidents) if path]
    for path in outputs:
        _check_output(path, [model, *files, *filter(None, [events])])
        if [other.resolve() for other in outputs].count(path.resolve()) > 1:
            raise WheeltapError(f"{path} cannot hold two of the outputs: name a file for each")
    trial = Trial(loaded, budgets, lead) if events or budgets else None
    logged = read_events(events, table) if events else ()
    dataset = combine(_read(files, table, loaded.manifest))
    with display.progress_bar() as progress:
        run = partial(backtest, normal=normal, hold=hold, progress=progress)
        result = run(loaded, dataset, explain=bool(report))
        found = trial.judge(dataset, logged, run, own=result) if trial else None
    beside = identifiers(dataset.readings, schema_of(loaded.manifest))
    write_scores(out, result.scores, dataset.labels, beside)
    if incidents:
        exporter = EXPORTERS["csv" if incidents.suffix.lower() == ".csv" else "jsonl"]
        write_atomically(incidents, exporter.head + exporter.lines(result.incidents))
    if report:
        from wheeltap_server.report.page import write_report

        write_report(report, dataset.name, loaded, result, found, table.timezone)
    display.show_backtest(result, out)
    if found:
        show_budgets(found)


def inspect(path: Annotated[Path, Argument(metavar="FILE|MODEL")], table: TableOptions) -> None:
    """Show what a model knows, or how a file is understood."""
    from wheeltap_server.cli import inspection

    if inspection.is_model(path):
        inspection.show_model(Model.load(path))
    else:
        inspection.show_dataset(_read([path], table)[0])


def inventory(
    model: ModelPath,
    table: TableOptions,
    files: Annotated[list[Path] | None, Argument("Logs or captures.", "FILE")] = None,
    json: Annotated[bool, Option("Print the result as JSON.")] = False,
) -> None:
    """List a network's hosts and conversations or, with files, what is new in those."""
    from wheeltap_server.cli.inventory import seen_in, show_inventory
    from wheeltap_server.inventory import inventory_of, news, spec_of
    from wheeltap_server.tables.reading import read_tables

    manifest = Model.load(model).manifest
    spec = spec_of(manifest)
    listed = inventory_of(spec.baselines.values())
    if files:
        datasets = (read_tables if json else _read)(files, table, manifest)
        listed = news(seen_in(datasets, spec.endpoints), listed)
    if json:
        print(msgspec.json.format(msgspec.json.encode(listed)).decode())
    else:
        show_inventory(listed, is_news=bool(files))


def replay(
    file: Annotated[Path, Argument(metavar="FILE")],
    mqtt: BrokerOptions,
    topic: Annotated[str, Option("Where to publish.", "TOPIC")],
    table: TableOptions,
    rate: Annotated[float, Option("Rows a second; 0 for no limit.", "N", min=0)] = 1000,
) -> None:
    """Publish a file's rows over MQTT, each with its own time."""
    from wheeltap_server.cli import display
    from wheeltap_server.replay import replay

    [dataset] = _read([file], table)
    if dataset.machines is not None and PLACEHOLDER not in topic:
        raise WheeltapError(f"each machine needs a topic of its own: put {PLACEHOLDER} in --topic")
    with display.progress_bar() as progress:
        for name, own in dataset.by_machine().items():
            replay(own.readings, mqtt, topic.replace(PLACEHOLDER, name), rate, progress)
    say(f"Published {len(dataset.readings):,} rows on {topic}.")


def _read(
    paths: Sequence[Path], table: TableOptions, manifest: Manifest | None = None
) -> list["Dataset"]:
    from wheeltap_server.cli import display
    from wheeltap_server.tables.reading import read_tables

    datasets = read_tables(paths, table, manifest)
    for dataset in datasets:
        display.show_read(dataset)
    return datasets


def _read_for_update(
    groups: Sequence[Sequence[Path]], table: TableOptions, manifest: Manifest
) -> list[list["Dataset"]]:
    """One --label serves the new rows, the checks and the faults, of which not all need have it."""
    lenient = msgspec.structs.replace(table, label_is_optional=True)
    read = [_read(paths, lenient, manifest) for paths in groups]
    if table.label and all(dataset.labels is None for group in read for dataset in group):
        raise WheeltapError(f"none of the files has a column {table.label!r}: check --label")
    return read


def _check_output(out: Path, inputs: Sequence[Path]) -> None:
    """Before the work, not after it."""
    if out.is_dir() or not out.parent.is_dir():
        raise WheeltapError(f"cannot write {out}: name a file in a folder that exists")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise WheeltapError(f"{out} is also an input, and would be lost: write to another file")
