"""Teaching normal records to the expert that they adjoin, by replay, or else to a new one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import is_within_budget
from wheeltap_server.learn.records.calibration import calibrate_expert, remember_scores
from wheeltap_server.learn.records.distillation import teach_classifier
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import Memory, mixed_up, replayed
from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.records.prototypes import MAX_ROWS
from wheeltap_server.learn.validation import STILL_ALARMING

_JUDGED_ROWS = 5000  # of a lesson, and of generated faults
_TRIED_EXPERTS = 2  # at most, since each try is a training
_HELD_REPLAY = 0.1  # more rows are generated, to tell when training should stop


@dataclass
class Update:
    """One lesson's normal rows, of which some are held out, on their way into a mixture."""

    mixture: RecordMixture
    regime: str
    values: Tensor
    held: Tensor
    progress: Progress

    def make(self) -> int:
        """Gives the place of the expert that now has the lesson."""
        mixture, config = self.mixture, self.mixture.config
        memory = Memory.of(self.regime, self.values[~self.held], mixture.spec.fields, config)
        teach_classifier(mixture, memory, self.values, self.held, self.progress)
        for at in self._experts_to_extend():
            if expert := self._extended(at, memory):
                mixture.put(at, expert, [*mixture.memories[at], memory])
                break
        else:
            at = len(mixture.experts)
            mixture.put(None, self._new_expert(memory), [memory])
        if memory.is_learned:
            mixture.fit_router(self.progress, self.values.device)
        return at

    def _experts_to_extend(self) -> list[int]:
        """Those that find most of the rows normal, then those of their regime: nearest first."""
        choices = []
        for at, expert in enumerate(self.mixture.experts):
            lessons = [memory.regime for memory in self.mixture.memories[at]]
            if lessons:
                score = float(expert.scores(self._sample).median())
                is_named = self.regime in lessons
                if is_named or score <= 1:
                    flagged = int(self._flags(expert).sum())
                    choices.append((score > 1, not is_named, flagged, score, at))
        return [choice[-1] for choice in sorted(choices)[:_TRIED_EXPERTS]]

    def _extended(self, at: int, memory: Memory) -> Expert | None:
        """Retrained, or the old one if it finds the rows normal and is sharper.

        None if no one expert takes in the new rows and stays about as sharp.
        """
        old, earlier = self.mixture.experts[at], [*self.mixture.memories[at]]
        memories, fields = [*earlier, memory], self.mixture.spec.fields
        new = _retrained(old, memories, self.values, self.held, fields, self.progress)
        remember_scores(memory, new, self._unseen)
        calibrate_expert(new, memories, self.mixture.classifier)
        faults = mixed_up(torch.cat(replayed(earlier, _JUDGED_ROWS)))
        dulling = float(old.flags(faults).float().mean() - new.flags(faults).float().mean())
        is_good = dulling <= old.config.safe_dulling and self._is_learnable(self._flags(new))
        if (dulling > 0 or not is_good) and is_within_budget(self._flags(old), old.config):
            remember_scores(memory, old, self._unseen)
            return old
        return new if is_good else None

    def _new_expert(self, memory: Memory) -> Expert:
        fields, config = self.mixture.spec.fields, self.mixture.config
        stage = f"learning {self.regime}"
        expert = Expert.trained(self.values, self.held, fields, config, stage, self.progress)
        remember_scores(memory, expert, self._unseen)
        calibrate_expert(expert, [memory], self.mixture.classifier)
        return expert

    @property
    def _sample(self) -> Tensor:
        return self.values[:: len(self.values) // _JUDGED_ROWS + 1]

    @property
    def _unseen(self) -> Tensor:
        return self.mixture.passed(self.values[self.held])

    def _flags(self, expert: Expert) -> Tensor:
        """Which of the lesson's rows would alarm, were they this expert's."""
        flags, classifier = expert.flags(self._sample), self.mixture.classifier
        return flags | classifier.flags(self._sample) if classifier else flags

    def _is_learnable(self, flags: Tensor) -> bool:
        """Whether the verdict would pass so many flags on the rows just learned."""
        return int(flags.sum()) <= STILL_ALARMING * len(flags) + 1


def recalled(
    mixture: RecordMixture, at: int, memories: Sequence[Memory], progress: Progress
) -> Expert:
    """Retrained on generated rows alone, after another of its lessons was forgotten."""
    none, fields = memories[0].generate(1)[:0], mixture.spec.fields
    expert = _retrained(mixture.experts[at], memories, none, none[:, 0].bool(), fields, progress)
    calibrate_expert(expert, memories, mixture.classifier)
    return expert


def _retrained(
    old: Expert,
    memories: Sequence[Memory],
    real: Tensor,
    held: Tensor,
    fields: Sequence[RecordField],
    progress: Progress,
) -> Expert:
    """Anew, on generated rows of each lesson. The last one's `real` rows come before those."""
    config, taught = old.config, sum(memory.rows for memory in memories)
    total = min(taught, MAX_ROWS)
    least = config.small_lessons_share / len(memories)
    counts = [math.ceil(total * max(memory.rows / taught, least)) for memory in memories]
    parts = [real[~held][torch.randperm(int((~held).sum()))[: counts[-1]]]]
    counts[-1] -= len(parts[0])
    parts += [memory.generate(n) for memory, n in zip(memories, counts, strict=True) if n]
    rows = torch.cat(parts)
    unseen = torch.cat(replayed(memories, math.ceil(_HELD_REPLAY * total)))
    is_held = torch.arange(len(rows) + len(unseen), device=rows.device) >= len(rows)
    expert = Expert.trained(
        torch.cat([rows, unseen]), is_held, fields, config, "replaying", progress
    )
    return expert.requires_grad_(False)
