"""The one word for how an asset is doing. Whatever is not known to be watched counts as blind."""

from typing import Literal, NamedTuple, get_args

from wheeltap_proto.incident import SEVERITIES
from wheeltap_server.api.views import AssetView

Kind = Literal["alarm", "blind", "impaired", "learning", "resting", "normal"]
KINDS: tuple[Kind, ...] = get_args(Kind)  # the most urgent first

_SCORING = ("normal", "anomaly", "degraded", "warming", "off")
_WHY_BLIND = {
    "offline": "agent away",
    "stopped": "agent stopped",
    "silent": "no data",
    "waiting": "no data",
    "collecting": "no model",
}


class Condition(NamedTuple):
    kind: Kind
    words: str


def condition_of(asset: AssetView) -> Condition:
    status = asset.status
    if status == "pattern":
        return Condition("impaired" if asset.problems else "resting", "Pattern")
    if status == "collecting" and asset.is_training and not asset.problems:
        return Condition("learning", "Not watched yet")
    if status == "silent" and asset.problems:  # they say whether nothing comes, or nothing usable
        return Condition("blind", "Blind: no score")
    if status not in _SCORING:
        return Condition("blind", f"Blind: {_WHY_BLIND.get(status, status)}")
    if status != "off" and asset.problems and not (asset.state and asset.state.score is not None):
        return Condition("blind", "Blind: no score")
    if asset.maintenance_until:
        return Condition("resting", "Maintenance")
    if status == "anomaly":
        return Condition("alarm", "Alarm")
    if status == "degraded" or asset.problems or asset.open_incidents:
        return Condition("impaired", "Impaired")
    if status == "warming":
        return Condition("learning", "Warming up")
    return Condition("resting", "Off") if status == "off" else Condition("normal", "Normal")


def urgency_of(asset: AssetView, kind: Kind) -> tuple[int, int]:
    """To sort by. Blindness is never a matter for review, so it counts as medium at the least."""
    rank = SEVERITIES.index(asset.severity) if asset.severity and kind != "resting" else -1
    if kind == "blind" or (kind == "alarm" and rank < 0):
        rank = max(rank, SEVERITIES.index("medium"))
    return -rank, KINDS.index(kind)
