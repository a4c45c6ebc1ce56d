"""The options that several commands share, in groups that each make one value."""

from typing import Annotated

from typer import Option

from wheeltap_edge.cli.payload_options import Rename, Timezone, Where, pairs
from wheeltap_proto.training import TrainOptions
from wheeltap_server.tables.options import DateOrder, DecimalMark, TableOptions

Texts = list[str] | None

Normal = Annotated[
    str | None,
    Option(
        "--normal", metavar="VALUE", help="The label of normal rows, if not normal, benign or 0."
    ),
]


def table_options(
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column of labels.")] = None,
    ignore: Annotated[
        Texts, Option(metavar="COLUMN", help="Leave out a column or a tag; * is any text.")
    ] = None,
    keep: Annotated[
        Texts, Option(metavar="COLUMN", help="Use a column that looks like a label or an id.")
    ] = None,
    kind: Annotated[
        str | None,
        Option(metavar="signals|records", help="Signals over time, or independent records."),
    ] = None,
    rename: Rename = None,
    where: Where = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column of times.")] = None,
    time_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Like '%d/%m/%Y %H:%M'; or s, ms, min, h, excel.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, Option(help="How to read a date like 01/02/2026.")
    ] = None,
    timezone: Timezone = None,
    decimal: Annotated[DecimalMark | None, Option(help="How to read a number like 1,234.")] = None,
    good_quality: Annotated[
        Texts, Option(metavar="CODE", help="A quality code that means good.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Of text files.")] = "utf-8",
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
) -> TableOptions:
    return TableOptions(
        label=label,
        ignore=tuple(ignore or ()),
        keep=tuple(keep or ()),
        kind=kind,
        rename=pairs(rename, "--rename"),
        where=pairs(where, "--where"),
        time=time,
        time_format=time_format,
        date_order=date_order,
        timezone=timezone,
        decimal=decimal,
        good_quality=tuple(good_quality or ()),
        encoding=encoding,
        sheet=sheet,
    )


def train_options(
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same model.")
    ] = 0,
    normal: Normal = None,
    budget: Annotated[
        str | None, Option(metavar="RATE", help="False incidents to allow, like 1/week.")
    ] = None,
    off: Annotated[
        str | None, Option(metavar="CONDITION", help="When the asset is off, like 'amps < 1'.")
    ] = None,
    grace: Annotated[
        str | None,
        Option(metavar="DURATION", help="How long a start-up or changeover may take, like 5m."),
    ] = None,
) -> TrainOptions:
    return TrainOptions(seed=seed, normal=normal, budget=budget, off=off, grace=grace)
