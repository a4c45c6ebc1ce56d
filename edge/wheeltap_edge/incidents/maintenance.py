"""Keeping incidents from MQTT subscribers while people work on an asset."""

from collections.abc import Iterable

from wheeltap_proto.incident import Incident


class Maintenance:
    """Trouble that begins in a window is held back, and let out if it outlasts the window."""

    def __init__(self, held: dict[str, Incident]) -> None:
        self.windows: tuple[tuple[int, int], ...] = ()
        self.held = held

    def let_through(self, incidents: Iterable[Incident], now: int) -> list[Incident]:
        is_on = any(start <= now < end for start, end in self.windows)
        passed = []
        for incident in incidents:
            if incident.id not in self.held and not (is_on and incident.revision == 1):
                passed.append(incident)
            elif incident.state == "open":
                self.held[incident.id] = incident
            else:
                self.held.pop(incident.id, None)
        if not is_on:
            passed.extend(self.held.values())
            self.held.clear()
        return passed
