"""An asset: one watched thing, and where its readings come from."""

import re
from typing import Literal

from msgspec import Struct

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.training import TrainOptions

Kind = Literal["signals", "records"]

_NAME = re.compile(r"[^/+#\x00-\x1f\x7f]{1,100}")


def check_name(what: str, name: str) -> str:
    """Assets and agents lend their names to topics, so a name must fit one topic level."""
    if not _NAME.fullmatch(name) or name != name.strip() or not name.strip("."):
        raise WheeltapError(
            f"{name!r} cannot name an {what}: use up to 100 characters, without /, + or #"
        )
    return name


class AssetConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    topics: tuple[str, ...] = ()
    kind: Kind | None = None  # only needed until the asset has a model
    payload: PayloadOptions = PayloadOptions()
    training: TrainOptions = TrainOptions()
    publish_scores: bool = False
