"""What a user can say about how a file is read."""

from typing import Annotated, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.assets import AssetConfig, Kind
from wheeltap_proto.options import Option
from wheeltap_proto.payloads import TIMEZONE, GoodQuality, Ignore, Rename, Where
from wheeltap_proto.training import AssetColumn, TrainOptions

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


class TableOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    label: Annotated[str | None, Option("The column of labels.", "COLUMN")] = None
    label_is_optional: bool = False  # a file without that column then has no labels
    cycle: str | None = None  # as training is given it
    ignore: Ignore = ()
    keep: Annotated[
        tuple[str, ...], Option("Use one that looks like a label or id.", "COLUMN")
    ] = ()
    kind: Kind = None
    asset_column: AssetColumn = None
    rename: Rename = {}
    where: Where = {}
    time: Annotated[str | None, Option("The column of times.", "COLUMN")] = None
    time_format: Annotated[
        str | None, Option("Like '%d/%m/%Y %H:%M'; or s, ms, min, h, excel.", "FORMAT")
    ] = None
    date_order: Annotated[DateOrder | None, Option("How to read a date like 01/02/2026.")] = None
    timezone: Annotated[str | None, TIMEZONE] = None  # UTC if not given
    decimal: Annotated[DecimalMark | None, Option("How to read a number like 1,234.")] = None
    good_quality: GoodQuality = ()
    encoding: Annotated[str, Option("Of text files.", "NAME")] = "utf-8"
    sheet: Annotated[str | None, Option("The sheet of a workbook.", "NAME")] = None

    def for_training(self, training: TrainOptions) -> Self:
        """Cycles are made of signals, and their id is needed however much it looks like a row's."""
        if training.asset_column and not self.asset_column:
            return replace(self, asset_column=training.asset_column).for_training(training)
        if training.rpm is not None:
            return replace(self, kind=self.kind or "signals")
        if not training.cycle:
            return self
        kind, cycle = self.kind or "signals", training.cycle.strip()
        return replace(self, kind=kind, keep=(*self.keep, cycle), cycle=cycle)

    def for_asset(self, asset: AssetConfig) -> Self:
        """A model must learn from files the times and names that its agent will give it."""
        payload = asset.payload
        # UTC is only the default, so an hour that comes twice is still refused.
        zone = None if payload.timezone == "UTC" else payload.timezone
        return replace(
            self,
            kind=self.kind or asset.kind,
            timezone=self.timezone or zone,
            rename=self.rename or payload.rename,
        ).for_training(asset.training)
