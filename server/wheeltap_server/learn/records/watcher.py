"""The networks of one record model, joined as the graph that agents run."""

from collections.abc import Sequence
from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from wheeltap_edge.families.records.scorer import Outputs
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_server.learn.export import export
from wheeltap_server.learn.records.cells import Cells
from wheeltap_server.learn.records.classifier import Classifier, odds_against_normal
from wheeltap_server.learn.records.inputs import Inputs
from wheeltap_server.learn.records.profile import Profile
from wheeltap_server.learn.records.router import Router
from wheeltap_server.learn.records.rows import in_chunks

_EXAMPLE_ROWS = 64


class Watcher(nn.Module):
    def __init__(
        self,
        profiles: Sequence[Profile],
        classifier: Classifier | None = None,
        attacks: Profile | None = None,
        router: Router | None = None,
    ) -> None:
        """`attacks` comes with a classifier and scores nothing: updates replay attacks from it.

        The router chooses among the profiles and then, if there is one, `attacks`.
        """
        super().__init__()
        self.profiles = list(profiles)
        self.normal = nn.ModuleList(profiles)
        self.classifier = classifier
        self.attacks = attacks
        self.router = router
        self.eval()

    def forward(self, values: Tensor) -> tuple[Tensor, ...]:
        """Gives the Outputs."""
        if self.router is None:
            novel, surprise = self.profiles[0](values)
            regime, overruled = torch.zeros_like(novel).long(), None
        else:
            novel, surprise, regime, overruled = self._route(values, self.router(values))
        if self.classifier is None:
            return novel * 0, novel, torch.zeros_like(novel).unsqueeze(1), regime, surprise
        logits = self.classifier(values)
        named = self.classifier.alarm(odds_against_normal(logits))
        if overruled is not None:
            named = named * (~overruled).float()
        return named, novel, logits, regime, surprise

    def _route(self, values: Tensor, routes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        chosen = routes[:, : len(self.profiles)].argmax(1)
        order, scores, surprises = [], [], []
        for index, profile in enumerate(self.profiles):
            rows = (chosen == index).nonzero()[:, 0]
            # One spare row, as not every onnxruntime can run a profile on none.
            score, surprise = profile(torch.cat([values[:1], values[rows]]))
            order.append(rows)
            scores.append(score[1:])
            surprises.append(surprise[1:])
        position = torch.arange(chosen.shape[0], device=chosen.device)
        back = torch.zeros_like(chosen).scatter(0, torch.cat(order), position)
        novel = torch.cat(scores)[back]
        regimes = torch.stack([profile.regime for profile in self.profiles])
        needed = torch.stack([profile.lead for profile in self.profiles])[chosen]
        # The classifier never saw traffic that was accepted later. It leaves a row to such a
        # profile alone where the row is enough more like that than like any attack.
        overruled = self.lead(routes) > needed
        return novel, torch.cat(surprises)[back], regimes[chosen], overruled

    def lead(self, routes: Tensor) -> Tensor:
        """How much more each row is like its profile than like the attacks."""
        return routes[:, : len(self.profiles)].amax(1) - routes[:, -1]

    def scores(self, values: Tensor) -> Tensor:
        return in_chunks(lambda rows: torch.maximum(*self(rows)[:2]), values)

    def to_model(self, manifest: Manifest) -> Model:
        drawn = torch.cat([profile.generate(_EXAMPLE_ROWS) for profile in self.profiles])
        graph = export(self, {"values": drawn[torch.randperm(len(drawn))]}, Outputs._fields)
        state = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        return Model.build(manifest, graph, safetensors.torch.save(state))

    @classmethod
    def of(cls, model: Model) -> Self:
        try:
            state = safetensors.torch.load(model.state)
            watcher = cls._shaped_like(state)
            watcher.load_state_dict(state)
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise WheeltapError(
                "the model's weights are damaged: copy it again, or train a new one"
            ) from error
        return watcher

    @classmethod
    def _shaped_like(cls, state: dict[str, Tensor]) -> Self:
        def profile(name: str) -> Profile:
            return Profile(
                Cells(*state[f"{name}.cells.member"].shape), len(state[f"{name}.prototypes.cost"])
            )

        def inputs(name: str) -> Inputs:
            fields, ramps = state[f"{name}.inputs.ramp_of"].shape
            return Inputs(fields, ramps, len(state[f"{name}.inputs.marked"]))

        count = sum(name.startswith("normal.") and name.endswith(".lead") for name in state)
        profiles = [profile(f"normal.{index}") for index in range(count)]
        classifier = attacks = router = None
        if "classifier.prior" in state:
            classifier = Classifier(inputs("classifier"), len(state["classifier.prior"]))
            attacks = profile("attacks")
        if "router.inputs.slope" in state:
            router = Router(inputs("router"), count + (attacks is not None))
        return cls(profiles, classifier, attacks, router)
