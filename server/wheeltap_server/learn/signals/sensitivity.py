"""Whether an update has dulled a model: the smallest steps that alarm, before and after."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wheeltap_edge.names import some_names
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.manifest import Check
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.limits import DULLER, NEEDS_ROOM, smallest_alarms
from wheeltap_server.learn.signals.memory import Memory
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.series import Series
from wheeltap_server.learn.signals.sweep import peaks
from wheeltap_server.learn.validation import CAUGHT

_LADDER = torch.tensor([1, DULLER, 2, 3, 5, 8, 16, 32, 64])  # the old step's multiples to try
_ROWS, _MOST_SIGNALS = 8, 64  # generated rows for each of those, and signals that are tried so


class Judgement(NamedTuple):
    notices: list[str]
    checks: list[Check]


class Standing(NamedTuple):
    """An expert before an update."""

    expert: Expert
    regime: str
    lesson: Memory | None  # by which its successor is found; without one, it is never retrained


def standing(mixture: SignalMixture) -> list[Standing]:
    lessons = [next(iter(memories), None) for memories in mixture.memories]
    return [*map(Standing, mixture.experts, mixture.regimes, lessons)]


def judge(old: Sequence[Standing], mixture: SignalMixture, lessons: Sequence[Series]) -> Judgement:
    judgement, names = Judgement([], []), mixture.spec.names
    changed = [each for each in mixture.experts if not any(each is was.expert for was in old)]
    heirs = [mixture.experts[mixture.place_of(w.lesson)] if w.lesson else w.expert for w in old]
    steps = torch.stack([smallest_alarms(was.expert)[0] for was in old])
    for regime in dict.fromkeys(was.regime for was in old):
        covered, blinded = list[str](), list[str]()
        dulled = torch.zeros(len(names), dtype=torch.bool)
        for (was, name, _), now, before in zip(old, heirs, steps, strict=True):
            if name != regime:
                continue
            widened = smallest_alarms(now)[0]
            masked = _masked(was, before, [each for each in changed if each is not now], mixture)
            after = torch.maximum(widened, masked.amax(0))
            # A new regime rightly takes in one side of a signal. Both sides would be blindness.
            is_blind = masked.amin(0) > DULLER * before
            joined = [at for at, heir in enumerate(heirs) if heir is now]
            if (is_wider := widened > DULLER * steps[joined].amax(0)).any():
                reached = [peaks(old[at].expert, each.inputs) for at in joined for each in lessons]
                is_blind |= is_wider & (torch.stack(reached).amax(0) < NEEDS_ROOM)
            dulled |= after > DULLER * before
            for at in (after > DULLER * before).nonzero()[:, 0].tolist():
                sizes = [plain(significant(float(each[at]), 2)) for each in (before, after)]
                change = f"{names[at]!r} from {sizes[0]} to {sizes[1]}"
                (blinded if is_blind[at] else covered).append(change)
        step = f"the smallest step that alarms in {regime!r}"
        if covered:
            judgement.notices.append(
                f"The new rows need more room, so {step} grows: {some_names(covered, str)}."
            )
        judgement.checks.append(
            Check(
                subject=regime,
                measure=CAUGHT,
                evidence="generated",
                before=1.0,
                after=round(1 - float(dulled.float().mean()), 4),
                passed=not blinded,
                objection=f"{step} would grow: {some_names(blinded, str)}" if blinded else None,
            )
        )
    return judgement


def _masked(
    home: Expert, steps: Tensor, rivals: Sequence[Expert], mixture: SignalMixture
) -> Tensor:
    """(down and up, signals): the smallest step from which no rival takes over most rows."""
    smallest = steps.repeat(2, 1)
    rows, takeover = home.generate(_ROWS), mixture.spec.detection.takeover
    watched = steps.isfinite().nonzero()[:, 0]
    for at in watched[torch.randperm(len(watched))[:_MOST_SIGNALS]].tolist() if rivals else ():
        stepped = rows.repeat(2, len(_LADDER), 1, 1)
        stepped[..., at] += steps[at] * torch.stack([-_LADDER, _LADDER])[..., None]
        scores = torch.stack([rival.apart(stepped.flatten(0, 2)) for rival in rivals]).amin(0)
        is_taken = (scores < takeover).reshape(stepped.shape[:3]).float().mean(2) > 0.5
        rungs = is_taken[:, :-1].cumprod(1).sum(1)
        if rungs.min() < len(_LADDER) - 1:  # a side that is no fault was never watched
            rungs *= home.sides[:, at].flip(0).long()
        smallest[:, at] *= _LADDER[rungs]
    return smallest
