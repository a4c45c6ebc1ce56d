"""The experts of a model of signals and their router, as the one graph that agents run."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from wheeltap_edge.families.signals.outputs import OUTPUT_NAMES, ROUTING_NAMES
from wheeltap_edge.families.signals.spec import ExpertSpec, SignalSpec
from wheeltap_proto.model import Model
from wheeltap_server.learn.checkpoint import Checkpoint
from wheeltap_server.learn.export import export
from wheeltap_server.learn.mixture import Mixture
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.limits import sensitivity_of
from wheeltap_server.learn.signals.memory import Memory
from wheeltap_server.learn.signals.released import from_format_1
from wheeltap_server.learn.signals.router import LEAD_ROWS, SignalRouter, replayed, schedule_for
from wheeltap_server.learn.validation import FALSE_ALARMS, Probe

_GENERATED_ROWS = 1000  # of each regime


class SignalMixture(Mixture[Expert, Memory, SignalSpec, SignalConfig]):
    kind, config_type, migrations = "signals", SignalConfig, (from_format_1,)
    pipeline = 2
    router: SignalRouter | None

    @classmethod
    def of(cls, model: Model) -> Self:
        """A budget that was changed since the last lesson goes into the experts' own limits."""
        mixture = super().of(model)
        for expert in mixture.experts:
            expert.widen(mixture.spec.threshold)
        mixture.spec = replace(mixture.spec, threshold=1.0)
        return mixture

    def shape_like(self, saved: Checkpoint) -> None:
        signals, inputs = len(self.spec.names), self.spec.inputs
        self.experts.extend(Expert(signals, self.config, inputs) for _ in saved.regimes)
        self.router = SignalRouter(self.experts) if len(self.experts) > 1 else None

    def blank_memory(self, regime: str, expert: Expert, weights: dict[str, Tensor]) -> Memory:
        return Memory(regime, expert)

    def fit_router(self, progress: Progress, device: torch.device) -> None:
        self.router = SignalRouter(self.experts) if len(self.experts) > 1 else None
        if self.router:
            rows = [replayed(expert) for expert in self.experts]
            self.router.learn(rows, schedule_for(self.experts), progress, device)

    def scores(self, values: Tensor) -> Tensor:
        """As on an agent, a row that alarms is offered to the runners-up."""
        logits = self.router(values) if self.router else torch.zeros(len(values), 1)
        choices = logits.argsort(1, descending=True)[:, : self.spec.detection.runners_up]
        scores = torch.empty(choices.shape)
        for index in choices.unique().tolist():
            is_asked = choices == index
            scores[is_asked] = self.experts[index].apart(values[is_asked.any(1)])
        lowest = scores.amin(1)
        return torch.where(lowest < self.spec.detection.takeover, lowest, scores[:, 0])

    def probes(self) -> Iterator[Probe]:
        """Rows of each regime, from its lessons' memories, which an expert of format 1 lacks."""
        for regime in dict.fromkeys(self.regimes):
            sources: list[Expert | Memory] = []
            for at in (at for at, name in enumerate(self.regimes) if name == regime):
                sources += [*self.memories[at]] or [self.experts[at]]
            healthy = torch.cat(
                [each.generate(1 + _GENERATED_ROWS // len(sources)) for each in sources]
            )
            yield Probe(regime, FALSE_ALARMS, healthy, self.flagged(healthy))

    def export(self) -> tuple[SignalSpec, bytes]:
        memory = self.config.memory
        rhythmic = [expert for expert in self.experts if expert.rhythm.signals.any()]
        values = self.experts[0].generate(2 * memory)
        example = {"window": torch.cat([values, torch.rand(len(values), 1) * 1e4], 1)}
        names = [*OUTPUT_NAMES]
        if self.router:
            example["expert"] = torch.zeros(1, dtype=torch.long)
            names += ROUTING_NAMES
        network = _Graph(self, rhythmic=bool(rhythmic))
        graph = export(network, example, names, whole=["expert"], memory=memory, common=True)
        experts = tuple(map(self._spec_of, self.regimes, self.experts))
        daily = not all(expert.follows_cycle for expert in rhythmic)
        spec = replace(self.spec, experts=experts, memory=memory, daily=daily)
        return replace(spec, sensitivity=sensitivity_of(self.experts, spec.names)), graph

    def _spec_of(self, regime: str, expert: Expert) -> ExpertSpec:
        ends = torch.stack([expert.low, expert.high], 1) * expert.scale[:, None]
        known = (ends + expert.centre[:, None])[[*self.spec.inputs]].tolist()
        return ExpertSpec(
            regime=regime,
            centre=tuple(expert.centre.tolist()),
            scale=tuple(expert.scale.tolist()),
            typical=1.0 if expert.is_inflated else None,
            constant=tuple(np.flatnonzero(expert.constant).tolist()),
            known=tuple(map(tuple, known)),
        )


class _Graph(nn.Module):
    """Looks up the weights of the expert in charge, so its cost owes little to their number."""

    def __init__(self, mixture: SignalMixture, rhythmic: bool) -> None:
        super().__init__()
        self._rhythmic, self._router = rhythmic, mixture.router
        self._expert = copy.deepcopy(mixture.experts[0])
        states = [expert.state_dict() for expert in mixture.experts]
        self._stacks = {name: torch.stack([state[name] for state in states]) for name in states[0]}

    def forward(self, window: Tensor, expert: Tensor | None = None) -> tuple[Tensor, ...]:
        if self._router is None or expert is None:
            return tuple(self._expert(window, self._rhythmic))
        self._choose(expert[0])
        leads = self._router.leads(window[self._expert.config.memory - LEAD_ROWS :, :-1], expert)
        outputs = self._expert(window, self._rhythmic)
        return *outputs, self._expert.alone(outputs.residuals), leads

    def _choose(self, index: Tensor) -> None:
        """As torch.func.functional_call would, which cannot be traced."""
        for path, stack in self._stacks.items():
            owner, _, name = path.rpartition(".")
            vars(self._expert.get_submodule(owner))[name] = stack[index]
