"""What a user can say about how a model is trained."""

from typing import Annotated

from msgspec import Struct

from wheeltap_proto.options import Option

Normal = Annotated[
    str | None, Option("The normal rows' label, if not normal, benign or 0.", "VALUE")
]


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
    budget: Annotated[str | None, Option("False incidents to allow, like 1/week.", "RATE")] = None
    off: Annotated[str | None, Option("When the asset is off, like amps < 1.", "CONDITION")] = None
    grace: Annotated[
        str | None, Option("How long a start-up or changeover may take, like 5m.", "DURATION")
    ] = None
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
