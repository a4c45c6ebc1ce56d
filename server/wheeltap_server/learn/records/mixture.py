"""The networks of one record model, joined as the graph that agents run."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from wheeltap_edge.families.records.scorer import Outputs
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_server.learn.checkpoint import Checkpoint
from wheeltap_server.learn.export import export
from wheeltap_server.learn.mixture import Mixture
from wheeltap_server.learn.networks.vae import perceptron
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.classifier import Classifier, odds_against_normal
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.encoding import FieldEncoding
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import Memory, mixed_up, replayed
from wheeltap_server.learn.records.released import from_format_1
from wheeltap_server.learn.records.rows import in_chunks, schedule_for
from wheeltap_server.learn.replay import Router
from wheeltap_server.learn.validation import CAUGHT, FALSE_ALARMS, MARGIN, Probe

_EXAMPLE_ROWS = 64
_PROBED_ROWS = 2000  # generated of each regime, and of each class of attack
_MIXED_MARGIN = 0.1  # mixed-up records are only roughly faults, so more of them may be lost


class RecordRouter(Router):
    def __init__(self, encoding: FieldEncoding, choices: int, config: RecordConfig) -> None:
        super().__init__()
        self.encoding = encoding
        self.network = perceptron([encoding.width, config.router_hidden, choices])

    def choose(self, *read: Tensor) -> Tensor:
        logits: Tensor = self.network(self.encoding(*read))
        return logits


class RecordMixture(Mixture[Expert, Memory, RecordSpec, RecordConfig]):
    kind, config_type, migrations = "records", RecordConfig, (from_format_1,)

    def __init__(self, spec: RecordSpec, config: RecordConfig) -> None:
        super().__init__(spec, config)
        self.router: RecordRouter | None = None
        self.classifier: Classifier | None = None
        # Only for updates:
        self.original: Classifier | None = None  # that real rows trained, if it has been retrained
        self.attacks = cast(list[Memory], nn.ModuleList())  # of each class

    @property
    def lessons(self) -> list[Memory]:
        return [memory for memories in self.memories for memory in memories]

    def without_memories(self) -> list[tuple[Expert, str]]:
        """The experts of format 1, whose decoders must generate their rows, with their regimes."""
        experts = zip(self.experts, self.regimes, self.memories, strict=True)
        return [(expert, regime) for expert, regime, memories in experts if not memories]

    def forward(self, values: Tensor) -> Outputs[Tensor]:
        if self.router is None:
            novel, by_field = self.experts[0](values)
            regime = torch.zeros_like(novel).long() + [*self.sizes].index(self.regimes[0])
        else:
            novel, by_field, regime = self._route(values, self.router(values).argmax(1))
        if self.classifier is None:
            return Outputs(novel * 0, novel, torch.zeros_like(novel).unsqueeze(1), regime, by_field)
        logits = self.classifier(values)
        named = self.classifier.alarm(odds_against_normal(logits))
        return Outputs(named, novel, logits, regime, by_field)

    def _route(self, values: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        order, scores, parts = [], [], []
        for index, expert in enumerate(self.experts):
            rows = (chosen == index).nonzero()[:, 0]
            # One spare row, as not every onnxruntime can run an expert on none.
            score, by_field = expert(torch.cat([values[:1], values[rows]]))
            order.append(rows)
            scores.append(score[1:])
            parts.append(by_field[1:])
        position = torch.arange(chosen.shape[0], device=chosen.device)
        back = torch.zeros_like(chosen).scatter(0, torch.cat(order), position)
        regimes = torch.tensor([*map([*self.sizes].index, self.regimes)], device=chosen.device)
        return torch.cat(scores)[back], torch.cat(parts)[back], regimes[chosen]

    def put(self, at: int | None, expert: Expert, memories: Sequence[Memory]) -> None:
        if at is None or expert is not self.experts[at]:
            for memory in memories:
                memory.is_learned.fill_(True)
        super().put(at, expert, memories)

    def remove(self, regime: str) -> None:
        super().remove(regime)
        baselines = {name: each for name, each in self.spec.baselines.items() if name != regime}
        self.spec = replace(self.spec, baselines=baselines)
        if not self.experts:
            self.spec = replace(self.spec, fields=(), classes=())
            self.classifier = self.original = None
            del self.attacks[:]

    def scores(self, values: Tensor) -> Tensor:
        return in_chunks(lambda rows: torch.maximum(*self(rows)[:2]), values)

    def passed(self, values: Tensor) -> Tensor:
        """The rows that the classifier leaves to an expert. If it flags all, then all."""
        passed = values[~self.classifier.flags(values)] if self.classifier else values
        return passed if len(passed) else values

    def probes(self) -> Iterator[Probe]:
        """Rows of each regime, the same with mixed-up fields, and rows of each attack."""
        if not self.experts:
            return
        parts = []
        for regime in self.sizes:
            if rows_of_regime := self._generated(regime):
                rows = torch.cat(rows_of_regime)
                yield Probe(regime, FALSE_ALARMS, rows, self.flagged(rows))
                parts.append(mixed_up(rows))
        rows = torch.cat(parts)
        yield Probe("records with mixed-up fields", CAUGHT, rows, self.flagged(rows), _MIXED_MARGIN)
        for memory in self.attacks:
            rows, margin = memory.generate(_PROBED_ROWS), MARGIN + 1 / memory.rows
            yield Probe(memory.regime, CAUGHT, rows, self.flagged(rows), margin)

    def _generated(self, regime: str) -> list[Tensor]:
        own = [memory for memory in self.lessons if memory.regime == regime]
        bare = [expert for expert, name in self.without_memories() if name == regime]
        parts = [expert.generate(_PROBED_ROWS // len(bare) + 1) for expert in bare]
        return parts + replayed(own, _PROBED_ROWS)

    def fit_router(self, progress: Progress, device: torch.device) -> None:
        config, self.router = self.config, None
        self.to(device)
        if len(self.experts) > 1:
            rows = [expert.generate(config.replayed_rows) for expert in self.experts]
            encoding = FieldEncoding.fit(torch.cat(rows), self.spec.fields, config, None)
            self.router = RecordRouter(encoding, len(rows), config)
            schedule = schedule_for(sum(map(len, rows)), config.router_schedule)
            self.router.learn(rows, schedule, progress, device)

    def export(self) -> tuple[RecordSpec, bytes]:
        if not self.experts:
            return self.spec, b""
        drawn = torch.cat([expert.generate(_EXAMPLE_ROWS) for expert in self.experts])
        example = {"values": drawn[torch.randperm(len(drawn))]}
        return self.spec, export(self, example, Outputs._fields)

    def shape_like(self, saved: Checkpoint) -> None:
        config, count = self.config, len(saved.regimes)
        for at in range(count):
            self.experts.append(Expert.shaped_like(saved.under(f"experts.{at}."), config))
        if weights := saved.under("router."):
            self.router = RecordRouter(FieldEncoding.shaped_like(weights, config), count, config)
        self.classifier, self.original = (
            Classifier.shaped_like(weights, config) if weights else None
            for weights in map(saved.under, ("classifier.", "original."))
        )
        while weights := saved.under(f"attacks.{len(self.attacks)}."):
            self.attacks.append(Memory.shaped_like(weights))

    def blank_memory(self, regime: str, expert: Expert, weights: dict[str, Tensor]) -> Memory:
        return Memory.shaped_like(weights)
