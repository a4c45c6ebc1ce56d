"""From a torch network to an ONNX graph that is known to compute the same."""

import copy
import io
import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from wheeltap_edge.families.graph import Graph
from wheeltap_proto.errors import WheeltapError

_OPSET = 20  # fixed, because gateways are upgraded later than servers
_CHECKED_BATCHES = (1, 3, 64)
_TOLERANCE = 1e-3


def export(
    network: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    *,
    whole: Collection[str] = (),
    memory: int = 0,
    common: bool = False,
) -> bytes:
    """Export `network`, which maps the example's tensors to a tuple.

    Rows come first in each of them, except in the inputs named as `whole`, whose shape is fixed.
    The network reads `memory` rows before the first that it judges. A `common` graph is
    small and much like others, so its weights are also inputs: agents then share one session.
    """
    network = copy.deepcopy(network).cpu().eval()

    def batch(rows: int) -> tuple[Tensor, ...]:
        return tuple(
            (tensor if name in whole else tensor[torch.arange(memory + rows) % len(tensor)]).cpu()
            for name, tensor in example.items()
        )

    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, so pyproject.toml bounds torch. But dynamo takes as
        # long as training does, and writes source paths. The check below answers its warnings.
        torch.onnx.export(
            network,
            batch(2),  # a batch of one would be frozen into an LSTM's graph
            buffer,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes={name: {0: name} for name in [*example, *outputs] if name not in whole},
            keep_initializers_as_inputs=common,
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = Graph(buffer.getvalue())
    for rows in _CHECKED_BATCHES:
        _check_against_torch(graph, network, batch(rows), outputs)
    return buffer.getvalue()


@torch.no_grad()
def _check_against_torch(
    graph: Graph, network: nn.Module, batch: Sequence[Tensor], outputs: Sequence[str]
) -> None:
    results = graph.run(*(tensor.numpy() for tensor in batch))
    for name, got, wanted in zip(outputs, results, network(*batch), strict=True):
        if got.shape != wanted.shape or not np.allclose(
            got, wanted.numpy(), rtol=_TOLERANCE, atol=_TOLERANCE
        ):
            raise WheeltapError(
                f"the exported graph's {name!r} differs from torch's on {len(wanted)} rows, so no "
                "model was saved: install the torch version named in constraints.txt"
            )
