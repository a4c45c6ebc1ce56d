"""What a user can say about how a file is read."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.assets import AssetConfig

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


class TableOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    label: str | None = None
    label_is_optional: bool = False  # a file without that column then has no labels
    ignore: tuple[str, ...] = ()  # names of columns or tags, or patterns with *
    keep: tuple[str, ...] = ()  # columns to use although they look like labels or row ids
    kind: str | None = None
    rename: dict[str, str] = {}  # from the file's name to the model's; one * in each stands for any
    where: dict[str, str] = {}  # read only the rows with these values in these columns
    time: str | None = None  # the column of times
    time_format: str | None = None  # as for strptime, or the unit of numbers
    date_order: DateOrder | None = None
    timezone: str | None = None  # of times that name no zone; UTC if not given
    decimal: DecimalMark | None = None
    good_quality: tuple[str, ...] = ()
    encoding: str = "utf-8"
    sheet: str | None = None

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
        )
