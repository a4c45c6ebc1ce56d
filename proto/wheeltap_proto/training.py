"""What a user can say about how a model is trained."""

from msgspec import Struct


class TrainOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    seed: int = 0
    normal: str | None = None  # the label of normal rows, if not "normal", "benign" or "0"
