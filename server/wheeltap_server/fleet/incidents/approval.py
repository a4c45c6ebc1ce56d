"""What accepting a traffic incident approves: its own conversations, and nothing else."""

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.traffic import DEVICE_DOWN, Involved


def conversations_of(incident: Incident) -> tuple[Involved, ...]:
    """There are none where its rows name no hosts, or an agent of the first release sent it."""
    if incident.traffic is None:
        return ()
    if incident.class_ == DEVICE_DOWN:
        raise WheeltapError(
            "a silence has no rows to learn: shelve it or, if the device is retired, add an allow "
            f'rule with its address and class = "{DEVICE_DOWN}"'
        )
    if incident.traffic.has_more:
        raise WheeltapError(
            "that incident has more conversations than it lists, so it cannot be approved unseen: "
            "add an allow rule for its host, or accept a range of time"
        )
    return incident.traffic.conversations
