"""A model's experts and their router: as one graph, and as the state that learning goes on from."""

import copy
from collections.abc import Sequence
from typing import Self

import safetensors.torch
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_server.learn.export import export
from wheeltap_server.learn.signals.expert import BASELINES, LONG, MEMORY, Expert, Judgement
from wheeltap_server.learn.signals.router import Router, replayed


class Panel(nn.Module):
    def __init__(self, experts: Sequence[Expert], router: Router | None) -> None:
        super().__init__()
        self.experts, self.router = list(experts), router
        self._stored = nn.ModuleList(experts)
        self.requires_grad_(False).eval()

    @classmethod
    def of(cls, model: Model) -> Self:
        spec = SignalSpec.of(model.manifest)
        experts = [Expert(len(spec.names)) for _ in spec.experts]
        panel = cls(experts, Router(experts) if len(experts) > 1 else None)
        panel.load_state_dict(safetensors.torch.load(model.state))
        return panel

    @property
    def is_daily(self) -> bool:
        return any(expert.is_daily for expert in self.experts)

    def to_model(self, manifest: Manifest) -> Model:
        values = replayed(self.experts[0], 2 * MEMORY)
        example = {"window": torch.cat([values, torch.rand(len(values), 1) * 1e4], 1)}
        outputs = [*Judgement._fields]
        if self.router:
            example["expert"] = torch.zeros(1, dtype=torch.long)
            outputs += ["alone", "leads"]
        graph = export(_Graph(self), example, outputs, whole=["expert"], memory=MEMORY, common=True)
        spec = replace(SignalSpec.of(manifest), memory=MEMORY, daily=self.is_daily)
        state = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        return Model.build(
            replace(manifest, spec=spec.stored()), graph, safetensors.torch.save(state)
        )


class _Graph(nn.Module):
    """Looks up the weights of the expert in charge, so its cost owes little to their number."""

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self._daily, self._router = panel.is_daily, panel.router
        self._expert = copy.deepcopy(panel.experts[0])
        states = [expert.state_dict() for expert in panel.experts]
        self._stacks = {name: torch.stack([state[name] for state in states]) for name in states[0]}

    def forward(self, window: Tensor, expert: Tensor | None = None) -> tuple[Tensor, ...]:
        if self._router is None or expert is None:
            return tuple(self._expert(window, self._daily))
        self._choose(expert[0])
        leads = self._router.leads(window[BASELINES:, :-1], expert)
        judgement = self._expert(window, self._daily)
        return *judgement, self._expert.alone(judgement.evidence[LONG:]), leads

    def _choose(self, index: Tensor) -> None:
        """As torch.func.functional_call would, which cannot be traced."""
        for path, stack in self._stacks.items():
            owner, _, name = path.rpartition(".")
            vars(self._expert.get_submodule(owner))[name] = stack[index]
