"""The trainer of the range family. Only the server imports it."""

import torch
from toy_family import RangeSpec

from wheeltap_edge.readings import join
from wheeltap_proto.manifest import Manifest, Regime
from wheeltap_proto.model import Model
from wheeltap_server.learn.export import export


class Range(torch.nn.Module):
    def __init__(self, values):
        super().__init__()
        self.register_buffer("middle", (values.amax(0) + values.amin(0)) / 2)
        self.register_buffer("width", values.amax(0) - values.amin(0))

    def forward(self, values):
        return ((values - self.middle).abs() / self.width,)


def train(datasets, options, *, progress, device):
    samples = join([dataset.readings for dataset in datasets])
    values = torch.tensor(samples.values).float()
    spec, regimes = RangeSpec(names=samples.names), (Regime("all", len(samples)),)
    graph = export(Range(values), {"values": values}, ["by_signal"])
    return Model.build(Manifest(kind="range", spec=spec.stored(), regimes=regimes), graph)
