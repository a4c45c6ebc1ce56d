"""From what was measured before and after an update, to the verdict on it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from wheeltap_proto.manifest import Check, Verdict

FALSE_ALARMS, CAUGHT = "false alarms", "faults caught"


class Trial(NamedTuple):
    """A share of rows that were flagged."""

    subject: str
    measure: str
    evidence: Literal["generated", "real"]
    before: float
    after: float
    limit: float  # the most false alarms, or the fewest faults caught, that will do

    def check(self) -> Check:
        worse = self.after - self.limit if self.measure == FALSE_ALARMS else self.limit - self.after
        return Check(
            subject=self.subject,
            measure=self.measure,
            evidence=self.evidence,
            before=round(float(self.before), 4),
            after=round(float(self.after), 4),
            passed=bool(worse <= 0),
        )


def verdict_of(trials: Iterable[Trial]) -> Verdict:
    checks = tuple(trial.check() for trial in trials)
    objections = tuple(
        f"{check.measure} would go from {check.before:.0%} to {check.after:.0%} on "
        f"{check.evidence} rows of {check.subject!r}"
        for check in checks
        if not check.passed
    )
    return Verdict(checks, objections)
