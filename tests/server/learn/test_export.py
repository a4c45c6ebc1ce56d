import pytest
import torch

from wheeltap_edge.families.graph import Graph
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.export import export


class Doubler(torch.nn.Module):
    def forward(self, rows):
        return (rows * 2,)


class DependsOnBatchSize(torch.nn.Module):
    def forward(self, rows):
        return (rows * len(rows),)  # tracing freezes the example's length


def test_the_graph_takes_any_number_of_rows():
    graph = Graph(export(Doubler(), {"x": torch.ones(1, 3)}, ["y"]))
    assert graph.run(torch.ones(7, 3).numpy())[0].tolist() == [[2, 2, 2]] * 7


def test_a_graph_that_differs_from_torch_is_refused():
    with pytest.raises(WheeltapError, match="differs from torch"):
        export(DependsOnBatchSize(), {"x": torch.ones(4, 3)}, ["y"])
