"""What a user can say about how a model is trained."""

from msgspec import Struct


class TrainOptions(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Of the options for signals, `learn` keeps the model's own where none is given."""

    seed: int = 0
    normal: str | None = None  # the label of normal rows, if not "normal", "benign" or "0"
    budget: str | None = None  # false incidents to allow, such as "1/week" or "2/30d"
    off: str | None = None  # when the asset is off, such as "amps < 1"
    grace: str | None = None  # how long a start-up or a changeover may take, such as "5m"
