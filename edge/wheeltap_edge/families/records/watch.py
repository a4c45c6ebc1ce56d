"""Each row against its conversation in the baseline, and against the evidence so far."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.families.records.baseline import (
    DYNAMIC,
    Baseline,
    Conversation,
    Key,
    is_dynamic,
)
from wheeltap_edge.families.records.cases import Case
from wheeltap_edge.families.records.connections import COUNTS
from wheeltap_edge.families.records.evidence import Evidence, Level, Scope
from wheeltap_edge.families.records.findings import Finding, amount
from wheeltap_edge.families.records.novelty import CHATTER, Novelty, of_request
from wheeltap_edge.families.records.rows import FAILED, Row
from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_proto.times import MINUTE, SECOND, format_duration
from wheeltap_proto.traffic import DEVICE_DOWN, FLOOD, LARGE_TRANSFER, UNKNOWN

_ODD = Finding(UNKNOWN, "medium", "that is unlike any normal traffic")
_NEW_AND_ODD = "that is new and unlike any normal traffic"
_STRAY = ("unanswered", "other")  # the states of packets that came after their flow was logged
_MAX_VERDICTS = 10_000
_STEPS_TO_STOP = 4  # so that a pause in the whole log stops no conversation


class Track(Struct, array_like=True, gc=False):
    """What one known conversation has done lately."""

    minute: int = 0
    flows: int = 0  # in that minute
    requests: int = 0
    heard: int = 0  # when it was last answered; 0 if not since watching began
    failures: int = 0  # since then
    missed: int = 0  # of the stream's time since then; negative until the next sweep


class Watch:
    """Without a baseline, as for a table that names no hosts, only evidence counts."""

    def __init__(
        self,
        baseline: Baseline | None,
        config: RecordDetection,
        tracks: Mapping[Key, Track] = {},
        scopes: Mapping[Key, Scope] = {},
    ) -> None:
        self._config = config
        self._novelty = Novelty(baseline, config) if baseline else None
        self.evidence = Evidence(
            config, config.long_half_life if baseline else config.half_life, scopes
        )
        conversations = baseline.conversations if baseline else ()
        self.tracks = {each.key: tracks.get(each.key) or Track() for each in conversations}
        self._known = {each.key: (each, self.tracks[each.key]) for each in conversations}
        self._regular = [entry for entry in self._known.values() if entry[0].pulse]
        self._verdicts: dict[object, Finding | None] = {}  # since polls repeat

    def judge(self, row: Row) -> Finding | None:
        """It may set the row's key to that of its conversation, and lower its score."""
        if math.isnan(row.score):
            return None  # it lacks most of its fields
        if entry := self._known.get(row.key) or self._placed(row):
            known, track = entry
            if row.start // MINUTE != track.minute:
                track.minute, track.flows, track.requests = row.start // MINUTE, 0, 0
            return (
                self._request(row, known, track) if row.request else self._flow(row, known, track)
            )
        if self._novelty is None or not row.key[0]:
            return None if row.request else self._suspected(row, _ODD)
        finding = self._novelty.of_conversation(row)
        if finding is None or finding.severity != "low" or finding is CHATTER:
            return finding
        if row.request or self._is_session(row):
            return finding
        # It is routine, unless the networks find it odd.
        odd = replace(finding, severity="medium", why=_NEW_AND_ODD, field="", subject=None)
        is_unheard_of = row.key[2:] not in self._novelty.services and row.state not in FAILED
        enough = self._config.plainly_odd if is_unheard_of else self._config.extreme
        return odd if row.score > enough else self._suspected(row, odd) or finding

    def has_learned(self, case: Case) -> bool:
        """Whether the baseline holds the case's own rows, as it does once that is accepted."""
        for key, member in case.members.items():
            known, _ = self._known.get(key, (None, None))
            if known is None or known.last_seen < member.first:
                return False
            if not {(each.request, each.unit) for each in known.operations} >= {*member.requests}:
                return False
        return not case.has_more

    def stopped(self, now: int, step: int) -> Iterator[tuple[Row, Finding]]:
        """Let `step` of the stream's time pass, and give the regular conversations now silent."""
        for known, track in self._regular:
            assert known.pulse
            passed = min(step, known.pulse.silence // _STEPS_TO_STOP)
            track.missed = 0 if track.missed < 0 else track.missed + passed
            if track.missed > known.pulse.silence:
                start = track.heard + known.pulse.period if track.heard else now - track.missed
                state = FAILED[0] if track.failures else ""
                row = Row(-1, min(start, now), now, known.key, 0, known.service, state, 0, 0, 0)
                why = f"they used to talk every {format_duration(known.pulse.period)}"
                if track.heard or track.failures:
                    silent = known.destination if track.failures else known.source
                    yield row, Finding(DEVICE_DOWN, "medium", why, subject=silent)
                else:  # the log may just leave them out
                    why += ", and have not since watching began"
                    yield row, Finding(DEVICE_DOWN, "low", why, subject="")

    def _placed(self, row: Row) -> tuple[Conversation, Track] | None:
        """The conversation of a row that its own key does not find."""
        source, destination, protocol, port = row.key
        if row.request and not protocol:
            protocol = "udp" if (source, destination, "udp", port) in self._known else "tcp"
            row.key = source, destination, protocol, port
            if entry := self._known.get(row.key):
                return entry
        if row.request or self._novelty is None:
            return None
        if self._is_reply(row):
            row.key = destination, source, protocol, row.source_port
            row.state, row.score, row.sent, row.received = "", 0, row.received, row.sent
            if entry := self._known.get(row.key):
                return entry
        return (
            self._known.get((source, destination, protocol, DYNAMIC)) if is_dynamic(port) else None
        )

    def _is_reply(self, row: Row) -> bool:
        """A sensor takes whoever it hears first for the client, even a server that is late."""
        assert self._novelty
        source, destination, protocol, port = row.key
        if (protocol, row.source_port) not in self._novelty.services:
            return False
        if protocol == "udp" and (destination, source, protocol, row.source_port) in self._known:
            return is_dynamic(port) or port == row.source_port
        return is_dynamic(port) and row.state in _STRAY

    def _request(self, row: Row, known: Conversation, track: Track) -> Finding | None:
        track.requests += 1
        if known.pulse and known.pulse.of_requests:
            track.heard, track.failures, track.missed = row.now, 0, -1
        asked = row.key, row.request, row.effect, row.unit, row.address, row.quantity
        if asked not in self._verdicts:
            if len(self._verdicts) >= _MAX_VERDICTS:
                self._verdicts.clear()
            self._verdicts[asked] = of_request(row, known)
        return self._verdicts[asked] or self._flood(track.requests, known.most_requests)

    def _flow(self, row: Row, known: Conversation, track: Track) -> Finding | None:
        track.flows += 1
        has_failed = known.is_answered and row.state in FAILED
        if has_failed:
            track.failures += 1
        elif known.pulse and not known.pulse.of_requests:
            track.heard, track.failures, track.missed = row.now, 0, -1
        row.score /= known.usual_score
        if track.flows > self._config.flood_slack and (
            flood := self._flood(track.flows, known.most_flows or 1)
        ):
            return flood
        if row.sent + row.received > self._config.large and (large := self._large(row, known)):
            return large
        is_down = has_failed and known.pulse and track.failures > 1  # `stopped` tells that better
        if known.is_persistent or not known.flows or is_down:
            row.score = min(row.score, 1.0)
        if not row.score > 1:
            self.evidence.clear(row.key)
            return None
        if row.field in COUNTS or self._is_session(row):
            return None  # where its hosts are busy with other traffic, that is judged by itself
        if row.score > self._config.extreme and self._is_outsize(row, known):
            return _ODD
        return _proved(_ODD, self.evidence.add(row.key, row))

    def _is_outsize(self, row: Row, known: Conversation) -> bool:
        """Where polls are all alike, a mere retransmission gets an extreme score too."""
        usual = self._config.size_factor * (known.most_sent + known.most_received)
        return row.sent + row.received > usual or row.duration * SECOND > self._config.long_flow

    def _is_session(self, row: Row) -> bool:
        """Browsers and messengers hold connections for hours, so their sizes tell nothing."""
        assert self._novelty
        is_long = row.duration * SECOND > self._config.long_flow
        return is_long and row.key[2:] in self._novelty.services and self._novelty.roams(row)

    def _flood(self, count: int, most: int) -> Finding | None:
        if not most or count <= self._config.flood_factor * most + self._config.flood_slack:
            return None
        return Finding(FLOOD, "medium", f"it never sent over {most:,} in a minute", "source")

    def _large(self, row: Row, known: Conversation) -> Finding | None:
        assert self._novelty
        if not known.flows:
            return None
        if self._novelty.roams(row):
            return self._novelty.upload(row)
        steady = known.bytes_a_second * row.duration
        ways = ("sent", row.sent, known.most_sent), ("received", row.received, known.most_received)
        for way, size, most in sorted(ways, key=lambda way: -way[1]):
            if size > max(self._config.large, self._config.size_factor * max(most, steady)):
                why = f"it {way} {amount(size)}, and never over {amount(most)} before"
                return Finding(LARGE_TRANSFER, "medium", why, f"{way}_bytes")
        return None

    def _suspected(self, row: Row, finding: Finding) -> Finding | None:
        """Evidence against the conversation, its source and its target, each by itself."""
        source, destination, _, _ = row.key
        scopes: list[Key] = [(source, "", "", 0)]
        if self._novelty:
            scopes.append(row.key)
        target = "", destination, "", 0
        if not row.score > 1:
            for scope in (*scopes, target) if source else scopes:
                self.evidence.clear(scope)
            return None
        levels = [self.evidence.add(scope, row) for scope in scopes]
        if proved := _proved(finding, max(levels, key=lambda level: level.is_high)):
            return proved
        if not source:
            return None
        level = self.evidence.add(target, row, self._config.scattered_share)
        return _proved(replace(finding, subject=destination), level)


def _proved(finding: Finding, level: Level) -> Finding | None:
    if not level.is_high:
        return None
    earlier, level.count = level.count - 1, 0
    return replace(finding, earlier=earlier, since=level.since) if earlier else finding
