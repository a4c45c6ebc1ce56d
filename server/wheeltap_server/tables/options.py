"""What a user can say about how a file is read."""

from typing import Literal

from msgspec import Struct

from wheeltap_proto.assets import Kind

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


class TableOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    label: str | None = None
    label_is_optional: bool = False  # a file without that column then has no labels
    ignore: tuple[str, ...] = ()  # names of columns or tags, or patterns with *
    keep: tuple[str, ...] = ()  # columns to use although they look like labels or row ids
    kind: Kind | None = None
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
