"""What a user can say about how a model is trained."""

from typing import Annotated

from msgspec import Struct
from msgspec.structs import force_setattr

from wheeltap_proto.options import Option

Normal = Annotated[
    str | None, Option("The normal rows' label, if not normal, benign or 0.", "VALUE")
]
AssetColumn = Annotated[
    str | None, Option("The column that says which of several like machines a row is of.", "COLUMN")
]
Budget = Annotated[str | None, Option("False incidents to allow, like 1/week.", "RATE")]
Limits = Annotated[
    tuple[str, ...], Option("What must hold whatever is learned, like OT < 85.", "CONDITION")
]
Units = Annotated[dict[str, str], Option("A signal's unit, like OT=°C.", "SIGNAL=UNIT")]


class Tuning(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What can be changed on a model of signals without its history."""

    budget: Budget = None
    limit: Limits = ()
    drop_limit: Annotated[tuple[str, ...], Option("Remove a signal's limits.", "SIGNAL")] = ()
    unit: Units = {}


def _as_given(text: str | None) -> str | None:
    return text or None


class TrainOptions(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Of the options for signals, `learn` keeps the model's own where none is given."""

    seed: Annotated[
        int, Option("The same seed gives the same model.", "N", min=0, max=2**32 - 1)
    ] = 0
    normal: Normal = None
    budget: Budget = None
    limit: Limits = ()
    unit: Units = {}
    input: Annotated[
        tuple[str, ...], Option("A signal that explains the others, and is never blamed.", "SIGNAL")
    ] = ()
    rising: Annotated[
        tuple[str, ...], Option("A signal for which only a rise is a fault.", "SIGNAL")
    ] = ()
    falling: Annotated[
        tuple[str, ...], Option("A signal for which only a fall is a fault.", "SIGNAL")
    ] = ()
    exclude: Annotated[
        tuple[str, ...], Option("A period not to learn, like 2026-03-01..2026-03-05.", "FROM..TO")
    ] = ()
    exclude_when: Annotated[
        str | None, Option("Rows not to learn, like power < 20 and wind > 5.", "CONDITION")
    ] = None
    off: Annotated[str | None, Option("When the asset is off, like amps < 1.", "CONDITION")] = None
    grace: Annotated[
        str | None, Option("How long a start-up or changeover may take, like 5m.", "DURATION")
    ] = None
    asset_column: AssetColumn = None
    cycle: Annotated[
        str | None,
        Option("Judge cycles, cut by an id, a step, a length like 60s, or row.", "COLUMN|DURATION"),
    ] = None
    rpm: Annotated[
        float | str | None,
        Option("The shaft's speed, for waveforms.", "NUMBER|SIGNAL", parse=_as_given),
    ] = None
    bearing: Annotated[
        str | None,
        Option(
            "Defect frequencies in shaft orders, like inner=5.415,outer=3.585,ball=4.714.", "ORDERS"
        ),
    ] = None
    keep_suspect: Annotated[
        bool, Option("Also learn what disagrees with the rest, such as stops and error codes.")
    ] = False

    def __post_init__(self) -> None:
        """In a notebook, one text or a list is as natural as a tuple."""
        for name, default in zip(self.__struct_fields__, self.__struct_defaults__, strict=True):
            if default == () and not isinstance(given := getattr(self, name), tuple):
                force_setattr(self, name, (given,) if isinstance(given, str) else tuple(given))

    @property
    def tuning(self) -> Tuning:
        return Tuning(budget=self.budget, limit=self.limit, unit=self.unit)
