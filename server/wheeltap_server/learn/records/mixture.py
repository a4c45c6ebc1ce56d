"""The networks of one record model, joined as the graph that agents run."""

from collections.abc import Iterator, Sequence

import torch
from msgspec.structs import replace
from torch import Tensor

from wheeltap_edge.families.records.scorer import Outputs
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.manifest import Manifest
from wheeltap_server.learn.checkpoint import Checkpoint
from wheeltap_server.learn.export import export
from wheeltap_server.learn.mixture import Mixture
from wheeltap_server.learn.networks.vae import perceptron
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.classifier import Classifier, odds_against_normal
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.encoding import FieldEncoding
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import Memory, mixed_up, replayed
from wheeltap_server.learn.records.rows import in_chunks, schedule_for
from wheeltap_server.learn.replay import Router
from wheeltap_server.learn.validation import CAUGHT, FALSE_ALARMS, Probe

_EXAMPLE_ROWS = 64
_NORMAL_ROWS, _ATTACK_ROWS = 2000, 20_000  # generated of each regime, and of all attacks
_MIXED_MARGIN = 0.1  # mixed-up records are only roughly faults, so more of them may be lost
_FEWEST_ROWS = 50  # generated of a class, for it to be judged


class RecordRouter(Router):
    def __init__(self, encoding: FieldEncoding, choices: int, config: RecordConfig) -> None:
        super().__init__()
        self.encoding = encoding
        self.network = perceptron([encoding.width, config.router_hidden, choices])

    def choose(self, *read: Tensor) -> Tensor:
        logits: Tensor = self.network(self.encoding(*read))
        return logits


def _use_standard_names(saved: Checkpoint, manifest: Manifest) -> None:
    saved.weights.pop("attacks.regime", None)
    while (name := f"normal.{len(saved.regimes)}.regime") in saved.weights:
        saved.regimes.append(manifest.regimes[int(saved.weights.pop(name))].name)
    saved.rename(normal="experts", cells="bins", surprise_alarm="nll_alarm")
    saved.rename(inputs="encoding", ramp_of="piece_of")


class RecordMixture(Mixture[Expert, Memory, RecordSpec, RecordConfig]):
    kind, config_type, migrations = "records", RecordConfig, (_use_standard_names,)

    def __init__(self, spec: RecordSpec, config: RecordConfig) -> None:
        super().__init__(spec, config)
        self.classifier: Classifier | None = None  # updates leave it as real rows calibrated it
        self.attacks: Expert | None = None  # scores nothing: updates replay attacks from it
        self.router: RecordRouter | None = None  # chooses among the experts, and last `attacks`

    def forward(self, values: Tensor) -> Outputs[Tensor]:
        if self.router is None:
            novel, by_field = self.experts[0](values)
            regime = torch.zeros_like(novel).long() + [*self.sizes].index(self.regimes[0])
            overruled = None
        else:
            novel, by_field, regime, overruled = self._route(values, self.router(values))
        if self.classifier is None:
            return Outputs(novel * 0, novel, torch.zeros_like(novel).unsqueeze(1), regime, by_field)
        logits = self.classifier(values)
        named = self.classifier.alarm(odds_against_normal(logits))
        if overruled is not None:
            named = named * (~overruled).float()
        return Outputs(named, novel, logits, regime, by_field)

    def _route(self, values: Tensor, routes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        chosen = routes[:, : len(self.experts)].argmax(1)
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
        novel = torch.cat(scores)[back]
        regimes = torch.tensor([*map([*self.sizes].index, self.regimes)], device=chosen.device)
        needed = torch.stack([expert.lead for expert in self.experts])[chosen]
        # The classifier never saw traffic that was accepted later. It leaves a row to such an
        # expert alone where the row is enough more like that than like any attack.
        overruled = self.lead(routes) > needed
        return novel, torch.cat(parts)[back], regimes[chosen], overruled

    def lead(self, routes: Tensor) -> Tensor:
        """How much more each row is like its expert than like the attacks."""
        return routes[:, : len(self.experts)].amax(1) - routes[:, -1]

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
            self.classifier = self.attacks = None

    def scores(self, values: Tensor) -> Tensor:
        return in_chunks(lambda rows: torch.maximum(*self(rows)[:2]), values)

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
        for name, rows in zip(self.spec.classes, self.generated_attacks(), strict=True):
            if len(rows):
                yield Probe(name, CAUGHT, rows, self.flagged(rows))

    def _generated(self, regime: str) -> list[Tensor]:
        """From the regime's memories, and from the decoder of each expert that has none."""
        own = [memory for each in self.memories for memory in each if memory.regime == regime]
        experts = zip(self.experts, self.memories, self.regimes, strict=True)
        bare = [expert for expert, memories, name in experts if name == regime and not memories]
        parts = [expert.generate(_NORMAL_ROWS // len(bare) + 1) for expert in bare]
        return parts + replayed(own, _NORMAL_ROWS)

    def generated_attacks(self) -> list[Tensor]:
        """Replayed rows of each class, as the classifier names them. There may be few or none."""
        if self.attacks is None or self.classifier is None:
            return []
        values = self.attacks.generate(_ATTACK_ROWS)
        named = in_chunks(self.classifier, values)[:, :-1].argmax(1)
        by_class = [values[named == 1 + number] for number in range(len(self.spec.classes))]
        return [rows if len(rows) >= _FEWEST_ROWS else rows[:0] for rows in by_class]

    def fit_router(self, progress: Progress, device: torch.device) -> None:
        config, self.router = self.config, None
        self.to(device)
        if len(self.experts) > 1 or (self.attacks and self.experts[0].overrules):
            choices = [*self.experts, self.attacks] if self.attacks else self.experts
            rows = [choice.generate(config.replayed_rows) for choice in choices]
            encoding = FieldEncoding.fit(torch.cat(rows), self.spec.fields, config, None)
            self.router = RecordRouter(encoding, len(choices), config)
            schedule = schedule_for(sum(map(len, rows)), config.router_schedule)
            self.router.learn(rows, schedule, progress, device)
            self._set_leads()

    def leads_of_flagged(self, values: Tensor) -> list[Tensor]:
        """For each expert, of its rows that the classifier flags: lowest first."""
        assert self.router
        assert self.classifier
        routes = in_chunks(self.router, values)
        leads, chosen = self.lead(routes), routes[:, :-1].argmax(1)
        named = self.classifier.flags(values)
        return [leads[named & (chosen == at)].sort().values for at in range(len(self.experts))]

    def _set_leads(self) -> None:
        """As low as is safe for every class. Only what a lesson needs takes them lower."""
        safe = [0.0] * len(self.experts)
        for attacks in filter(torch.numel, self.generated_attacks()):
            lost = int(self.config.safe_loss * len(attacks))
            for at, ranked in enumerate(self.leads_of_flagged(attacks)):
                if len(ranked) > lost:
                    safe[at] = max(safe[at], float(ranked[-lost - 1]))
        for expert, memories, lead in zip(self.experts, self.memories, safe, strict=True):
            if memories and expert.overrules:
                expert.lead.fill_(min(lead, *(float(memory.needed_lead) for memory in memories)))

    def export(self) -> tuple[RecordSpec, bytes]:
        if not self.experts:
            return self.spec, b""
        drawn = torch.cat([expert.generate(_EXAMPLE_ROWS) for expert in self.experts])
        example = {"values": drawn[torch.randperm(len(drawn))]}
        return self.spec, export(self, example, Outputs._fields)

    def shape_like(self, saved: Checkpoint) -> None:
        weights, config, count = saved.weights, self.config, len(saved.regimes)

        def expert(name: str) -> Expert:
            bins = Bins(*weights[f"{name}.bins.member"].shape)
            return Expert(bins, config, len(weights[f"{name}.prototypes.cost"]))

        def encoding(name: str) -> FieldEncoding:
            fields, pieces = weights[f"{name}.encoding.piece_of"].shape
            return FieldEncoding(fields, pieces, len(weights[f"{name}.encoding.marked"]), config)

        self.experts.extend(expert(f"experts.{index}") for index in range(count))
        if self.spec.classes:
            self.classifier = Classifier(encoding("classifier"), len(self.spec.classes) + 2, config)
            self.attacks = expert("attacks")
        if "router.encoding.slope" in weights:
            self.router = RecordRouter(encoding("router"), count + bool(self.attacks), config)

    def blank_memory(self, regime: str, expert: Expert, weights: dict[str, Tensor]) -> Memory:
        return Memory(regime, *(weights[name] for name in Memory.SHAPED))
