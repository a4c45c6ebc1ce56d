"""Fitting one expert to its lessons, with its limits checked on rows that it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wheeltap_edge.families.signals.outputs import RELATION
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.times import DAY
from wheeltap_server.learn.progress import Advance, Progress
from wheeltap_server.learn.signals import relations
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.folds import NO_FOLD, fit_folds, fold_of
from wheeltap_server.learn.signals.limits import (
    DULLER,
    NEEDS_ROOM,
    block_peaks,
    keep_sharp,
    raise_limits,
    set_limits,
    smallest_alarms,
    widest_limits,
)
from wheeltap_server.learn.signals.memory import Memory, set_pooled_scale
from wheeltap_server.learn.signals.profile import RELATIONS, Profile
from wheeltap_server.learn.signals.scaling import mean_square, set_scale
from wheeltap_server.learn.signals.series import FITTED_CELLS, Series
from wheeltap_server.learn.signals.sweep import peaks, raw_scores, residuals
from wheeltap_server.learn.signals.threshold import threshold_of

_REPLAYED_ROWS = 4000  # at least, where the cells allow
_MOST_REPLAYED = 4  # times the new rows, which would otherwise hardly be learned
_FEWEST_REPLAYED = 100  # of each lesson


@dataclass(frozen=True)
class ExpertFitter:
    spec: SignalSpec
    config: SignalConfig
    progress: Progress
    device: torch.device

    @torch.no_grad()
    def new(self, series: Series) -> tuple[Expert, Memory]:
        sample = torch.from_numpy(series.thinned(FITTED_CELLS).inputs)
        blank = self._scaled_for(sample)
        self._set_rhythm(blank, sample, series.rows)
        folds = fold_of(len(sample), self.config.folds)
        experts = self._trained(blank, sample[:, :-1], folds, f"learning {series.name}")
        memory = Memory.of(series.name, experts[-1], sample[:, :-1])
        return self._calibrated(experts, series, sample, memory), memory

    @torch.no_grad()
    def extended(
        self, olds: Sequence[Expert], memories: Sequence[Memory], series: Series
    ) -> tuple[Expert, Memory]:
        """One in place of the old ones, trained on the new rows and those that memories generate.

        A lone old one stays if it finds all the new rows normal, and retraining came out duller.
        """
        old = olds[0]
        sample = torch.from_numpy(series.thinned(FITTED_CELLS).inputs)
        values, stage = sample[:, :-1], f"learning {series.name}"
        everyone = torch.full((len(values),), NO_FOLD)
        [own] = fit_folds(self._scaled_for(sample), values, everyone, stage, *self._on)
        memory, rows = Memory.of(series.name, own, values), [each.rows for each in memories]
        blank = self._blank_like(old, [*memories, memory], [*rows, series.rows])
        replayed = self._replayed(memories, min(sum(rows), _MOST_REPLAYED * len(values)))
        folds = fold_of(len(values), self.config.folds)
        folds = torch.cat([torch.full((sum(map(len, replayed)),), NO_FOLD), folds])
        experts = self._trained(blank, torch.cat([*replayed, values]), folds, "replaying")
        earlier = [_as_judged(*pair, experts[-1]) for pair in zip(memories, replayed, strict=True)]
        reached = torch.stack([peaks(each, series.inputs) for each in olds]).amax(0)
        most = torch.stack([widest_limits(each, reached) for each in olds]).amax(0)
        expert = self._calibrated(experts, series, sample, memory, earlier, most)
        is_duller = smallest_alarms(expert)[0] > DULLER * smallest_alarms(old)[0]
        if len(olds) == 1 and reached.max() <= 1 and (is_duller & (reached < NEEDS_ROOM)).any():
            return old, memory
        keep_sharp(expert, most)
        return expert, memory

    @torch.no_grad()
    def recalled(self, old: Expert, memories: Sequence[Memory]) -> Expert:
        """Retrained on generated rows alone, after another of its lessons was forgotten."""
        rows = [memory.rows for memory in memories]
        replayed = self._replayed(memories, sum(rows))
        blank, values = self._blank_like(old, memories, rows), torch.cat(replayed)
        [expert] = self._trained(blank, values, torch.full((len(values),), NO_FOLD), "replaying")
        profiles = [_as_judged(*pair, expert) for pair in zip(memories, replayed, strict=True)]
        set_limits(expert, Profile.joined(profiles), self.spec)
        self._keep_to_budget(expert, torch.zeros(0), profiles, sum(rows))
        return expert

    @property
    def _on(self) -> tuple[Progress, torch.device]:
        return self.progress, self.device

    def _blank(self) -> Expert:
        spec = self.spec
        blank = Expert(len(spec.names), self.config, spec.inputs)
        blank.sides[0, [*spec.inputs, *spec.falling]] = 0
        blank.sides[1, [*spec.inputs, *spec.rising]] = 0
        return blank

    def _scaled_for(self, sample: Tensor) -> Expert:
        blank = self._blank()
        set_scale(blank, sample[:, :-1], torch.tensor(self.spec.origin, dtype=torch.float64))
        return blank

    def _blank_like(self, old: Expert, memories: Sequence[Memory], rows: list[float]) -> Expert:
        """Generated rows have no time of day, so it keeps the old one's rhythm."""
        blank = self._blank()
        set_pooled_scale(blank, memories, rows)
        blank.rhythm.load_state_dict(old.rhythm.state_dict())
        blank.cycle = old.cycle
        blank.rhythm.convert(old.scale / blank.scale, (old.centre - blank.centre) / blank.scale)
        return blank

    def _replayed(self, memories: Sequence[Memory], wanted: float) -> list[Tensor]:
        count = min(max(wanted, _REPLAYED_ROWS), FITTED_CELLS / len(self.spec.names))
        share = count / sum(memory.rows for memory in memories)
        return [each.generate(max(_FEWEST_REPLAYED, int(share * each.rows))) for each in memories]

    def _set_rhythm(self, expert: Expert, inputs: Tensor, rows: int) -> None:
        config, period = self.config, self.spec.grid.period
        scaled, missing = expert.standardise(inputs[:, :-1])
        has_value = missing.amin(1) == 0
        if (days := rows * period / DAY) >= config.fewest_days and period <= config.longest_period:
            expert.rhythm.fit(inputs[has_value, -1:], scaled[has_value], days, config)
        if expert.rhythm.signals.any() or not (cycle := expert.cycle):
            return
        if len(inputs) >= config.fewest_windows * cycle.rows:
            cycle.fit(scaled)
            minute, is_known = expert.clock(inputs, cycle.rows)
            if (timed := is_known[:, 0] > 0).any():
                expert.rhythm.fit(minute[timed], scaled[cycle.rows :][timed], 0, config)

    def _trained(self, blank: Expert, values: Tensor, folds: Tensor, stage: str) -> list[Expert]:
        experts = fit_folds(blank, values, folds, stage, *self._on)
        scaled, missing = blank.standardise(values)
        has_value = missing.amin(1) == 0
        free = relations.own_drift(scaled, missing, self.config) + blank.constant
        for fold, expert in enumerate(experts):
            seen = has_value & (folds != fold)
            expert.drift.copy_(free.sqrt())
            relations.set_relations(expert, scaled[seen], missing[seen], free)
            if expert is experts[-1] or missing[has_value].any():
                relations.set_widening(expert, scaled[has_value], missing[has_value])
        return experts

    def _calibrated(
        self,
        experts: Sequence[Expert],
        series: Series,
        sample: Tensor,
        memory: Memory,
        earlier: Sequence[Profile] = (),
        most: Tensor | None = None,
    ) -> Expert:
        """Notes in `memory` what these rows did. `earlier` is the same of the other lessons."""
        self.progress(Advance("calibrating", 0, {}))
        *unseen, final = experts
        own = Profile.of(residuals([final], sample), self.config)
        held_out = Profile.of(residuals(unseen, sample, RELATIONS), self.config)
        profile = own.with_held_out(held_out).from_units_of(final)
        sampled = max(profile.length, 1)
        profile = profile._replace(rows=profile.rows * series.rows / sampled)
        memory.blocks.copy_(torch.stack(profile))
        if earlier:
            profile = Profile.joined([*earlier, profile])
        for expert in experts:
            set_limits(expert, profile, self.spec, most)
        score = raw_scores(unseen, torch.from_numpy(series.inputs))
        self._keep_to_budget(final, score, earlier, profile.length)
        self.progress(Advance("calibrating", 1, {}))
        return final

    def _keep_to_budget(
        self, expert: Expert, score: Tensor, earlier: Sequence[Profile], rows: float
    ) -> None:
        """`score` is of held-out rows. Of the `earlier` lessons, only their profiles are left."""
        highest = torch.cat([score[:0], *(block_peaks(expert, each) for each in earlier)])
        factor = threshold_of(score.numpy(), highest.numpy(), rows, self.spec, self.config)
        raise_limits(expert, factor)


def _as_judged(memory: Memory, replayed: Tensor, expert: Expert) -> Profile:
    """A lesson's profile, with its relations widened if the new VAE fits its rows less well."""
    scaled, missing = expert.standardise(replayed)
    relation = expert.relate(scaled, 1 - missing)[0] * expert.scale
    bias, whole = relation.mean(0), memory.profile.pooled()
    factor, offset = torch.ones_like(whole.mean[0]), torch.zeros_like(whole.mean[0])
    ratio = mean_square(relation - bias) / whole.variance[0, RELATION]
    factor[RELATION], offset[RELATION] = ratio.nan_to_num(1, 1).sqrt().clamp_min(1), bias
    return memory.profile.converted(factor, offset)
