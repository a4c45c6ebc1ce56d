"""Bringing the weights of the first release's models into today's networks.

Those generated attacks with a VAE, and let a later expert overrule the classifier. Now the attacks
get memories, and the next update teaches the classifier what such an expert knows.
"""

import torch

from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_proto.manifest import Manifest
from wheeltap_server.learn.checkpoint import Checkpoint
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.classifier import Classifier
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.expert import Expert
from wheeltap_server.learn.records.memory import memories_of_attacks
from wheeltap_server.learn.records.rows import in_chunks

_CLASSIFIER_SHARE = 0.75  # of a later expert's budget, in that release


def from_format_1(saved: Checkpoint, manifest: Manifest) -> None:
    saved.rename(normal="experts", cells="bins", surprise_alarm="nll_alarm")
    saved.rename(inputs="encoding", ramp_of="piece_of")
    weights = saved.weights
    for name in [path.removesuffix(".lead") for path in weights if path.endswith(".lead")]:
        weights[f"{name}.is_disputed"] = weights.pop(f"{name}.lead").isfinite()
    weights.pop("attacks.regime", None)
    while (name := f"experts.{len(saved.regimes)}.regime") in weights:
        saved.regimes.append(manifest.regimes[int(weights.pop(name))].name)
    if saved.under("attacks."):
        weights["classifier.budget_share"] = torch.tensor(_CLASSIFIER_SHARE)
        _remember_attacks(saved, manifest)
        _route_among_experts(saved)


def _remember_attacks(saved: Checkpoint, manifest: Manifest) -> None:
    """From rows of the VAE, as the classifier names them."""
    spec, config = RecordSpec.of(manifest), RecordConfig()
    generator = Expert.shaped_like(saved.under("attacks."), config).eval()
    classifier = Classifier.shaped_like(saved.under("classifier."), config).eval()
    for network, prefix in ((generator, "attacks."), (classifier, "classifier.")):
        network.load_state_dict(saved.under(prefix))
    _drop(saved, "attacks.")
    with seeded(0), torch.no_grad():
        values = generator.generate(min(manifest.regimes[0].rows, config.remembered_attacks))
        labels = in_chunks(classifier, values)[:, :-1].argmax(1)
        memories = memories_of_attacks(values, labels, spec.classes, spec.fields, config)
    for at, memory in enumerate(memories):
        saved.weights |= memory.state_dict(prefix=f"attacks.{at}.")


def _route_among_experts(saved: Checkpoint) -> None:
    """The router's last choice was the attacks."""
    if len(saved.regimes) == 1:
        _drop(saved, "router.")
    for name, weight in saved.under(output := "router.network.2.").items():
        saved.weights[output + name] = weight[:-1]


def _drop(saved: Checkpoint, prefix: str) -> None:
    for name in saved.under(prefix):
        del saved.weights[prefix + name]
