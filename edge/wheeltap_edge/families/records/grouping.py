"""Findings to cases, so that one activity is one incident however many rows it takes.

A conversation stays with its case. A further one joins its source's case while that is still
gaining them. Many sources on one target share a case, named for the target.
"""

from collections.abc import Iterable, Sequence

from wheeltap_edge.families.records import addresses
from wheeltap_edge.families.records.baseline import Key
from wheeltap_edge.families.records.cases import Case
from wheeltap_edge.families.records.findings import Finding
from wheeltap_edge.families.records.rows import FAILED, Row
from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_proto.traffic import CHANGES, DEVICE_DOWN, INDUSTRIAL_PORTS

MAX_OPEN = 100  # cases of a group; further findings share one, of the whole network

ODD, ROUTINE, UNHEARD = "odd", "routine", "unheard"  # other groups are named for their class
_SILENT = (DEVICE_DOWN, UNHEARD)


class Grouping:
    def __init__(self, config: RecordDetection, cases: Sequence[Case] = ()) -> None:
        self._config = config
        self._keep(cases)

    def add(self, row: Row, finding: Finding) -> Case:
        group = _group_of(row, finding)
        case = self._by_member.get((group, row.key)) or self._case_for(group, row, finding)
        members = len(case.members)
        case.add(row, finding, self._config)
        if len(case.members) > members:
            self._by_member[group, row.key] = case
        return case

    def expire(self, now: int) -> list[Case]:
        """Give up the cases that have gone quiet."""
        return self._drop(
            [c for c in self.cases if c.group not in _SILENT and abs(now - c.last) >= self._hold(c)]
        )

    def silent(self, now: int, stopped: Iterable[tuple[Row, Finding]]) -> list[Case]:
        """Take all conversations that are silent now, and give up the cases that have none."""
        lasting = set()
        for row, finding in stopped:
            case = self._by_member.get((_group_of(row, finding), row.key))
            lasting.add(id(case or self.add(row, finding)))
        ended = [case for case in self.cases if case.group in _SILENT and id(case) not in lasting]
        for case in ended:
            case.end = now
        return self._drop(ended)

    def _hold(self, case: Case) -> int:
        """A burst is over soon after its last row. Sparse rows may be an hour apart."""
        config = self._config
        if case.is_approved:
            return 0
        if not case.lead[0]:
            return config.quiet
        if case.count < config.burst or case.group == ROUTINE:
            return config.long_quiet
        gap = max(case.last - case.start, 0) // case.count
        return min(max(config.quiet_gaps * gap, config.quiet), config.long_quiet)

    def _case_for(self, group: str, row: Row, finding: Finding) -> Case:
        source, target, _, _ = row.key
        subject = source if finding.subject is None else finding.subject
        is_on_target = subject == target != ""
        if case := self._gaining(group, subject, is_on_target and group not in _SILENT, row):
            return case
        if group == ODD and source:
            if case := self._with_others(row):
                return case
            if len(self._sources_on.get(target, ())) >= self._config.crowd:
                subject, is_on_target = target, True
        if self._sizes.get(group, 0) >= MAX_OPEN:
            subject, is_on_target = "", False
        is_on_target &= group not in _SILENT
        if case := self._gaining(group, subject, is_on_target, row):
            return case
        start = row.start if finding.since is None else finding.since
        case = Case(group, subject, start, row.now, row.now, is_on_target=is_on_target)
        self._list(case, [row.key])
        return case

    def _gaining(self, group: str, subject: str, is_on_target: bool, row: Row) -> Case | None:
        case = self._by_subject.get((group, subject, is_on_target))
        is_recent = case and abs(row.now - case.joined) < self._config.long_quiet
        return case if is_recent or not subject else None

    def _with_others(self, row: Row) -> Case | None:
        """Probes, and the noise of the internet, are told by their target.

        An insider that is answered, or anyone whom a device answers, is still named.
        """
        source, target, _, port = row.key
        is_probe = row.state in FAILED
        if case := self._by_subject.get((ODD, target, True)):
            is_industrial = row.request or port in INDUSTRIAL_PORTS
            is_noise = is_probe or (
                not is_industrial and addresses.reach(source, target) == "outside"
            )
            return case if is_noise else None
        for case in self._sources_on.get(target, ()) if is_probe else ():
            if case.is_probing and all(key[1] == target for key in case.members):
                case.subject, case.is_on_target = target, True
                self._keep(self.cases)
                return case
        return None

    def _drop(self, ended: list[Case]) -> list[Case]:
        if ended:
            gone = set(map(id, ended))
            self._keep([case for case in self.cases if id(case) not in gone])
        return ended

    def _keep(self, cases: Sequence[Case]) -> None:
        self.cases: list[Case] = []
        self._sizes: dict[str, int] = {}
        self._by_subject: dict[tuple[str, str, bool], Case] = {}
        self._by_member: dict[tuple[str, Key], Case] = {}
        self._sources_on: dict[str, list[Case]] = {}  # by the target that each began with
        for case in cases:
            self._list(case, list(case.members))
            self._by_member |= {(case.group, key): case for key in case.members}

    def _list(self, case: Case, keys: Sequence[Key]) -> None:
        self.cases.append(case)
        self._sizes[case.group] = self._sizes.get(case.group, 0) + 1
        self._by_subject[case.group, case.subject, case.is_on_target] = case
        if case.group == ODD and case.subject and keys and not case.is_on_target:
            self._sources_on.setdefault(keys[0][1], []).append(case)


def _group_of(row: Row, finding: Finding) -> str:
    if finding.behaviour == DEVICE_DOWN:
        return UNHEARD if finding.severity == "low" else DEVICE_DOWN
    if finding.behaviour in CHANGES:
        return finding.behaviour
    if finding.severity == "low":
        return ROUTINE
    return ODD if row.key[0] else f"{ODD} {row.named}"  # without hosts, only the class parts them
