"""What a model keeps of each lesson, in place of its records: clusters, and held-out scores.

An expert is retrained on rows that these generate. A VAE's decoder is too blurred for that: it
mixes the fields of unlike records, and an expert that learns such rows calls attacks normal.
"""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.prototypes import MAX_ROWS, histograms
from wheeltap_server.learn.replay import LessonMemory

_MIXED_SHARE = 0.3  # of the fields of a generated fault, taken from another record


class Memory(LessonMemory):
    """Each cluster has three records or more, and a histogram of each of their fields."""

    SHAPED = "counts", "field_of", "ends", "excess"  # the weights whose size is the lesson's

    def __init__(
        self, regime: str, counts: Tensor, field_of: Tensor, ends: Tensor, excess: Tensor
    ) -> None:
        super().__init__(regime)
        self.counts = nn.Buffer(counts)  # (clusters, bins)
        self.field_of = nn.Buffer(field_of)  # (bins,)
        self.ends = nn.Buffer(ends)  # (2, bins): the least and the most that lay in each
        self.excess: Tensor = nn.Buffer(excess)  # held-out rows' raw scores, over generated ones'
        self.taught = nn.Buffer(torch.zeros((), dtype=torch.long))  # rows; not all are clustered
        self.budget_share = nn.Buffer(torch.ones(()))  # that the classifier leaves to its expert
        self.needed_lead = nn.Buffer(torch.tensor(math.inf))  # at most, to overrule the classifier
        self.is_learned = nn.Buffer(torch.tensor(False))  # or its expert has had no need to

    @classmethod
    def of(
        cls, regime: str, values: Tensor, fields: Sequence[RecordField], config: RecordConfig
    ) -> Self:
        sample = values[torch.randperm(len(values))[:MAX_ROWS]]
        bins = Bins.fit(sample, fields, config.bins)
        judged = torch.tensor([not field.counted for field in fields]).to(values)
        count = min(config.memory_clusters, len(sample) // config.rows_a_memory_cluster)
        counts, members = histograms(sample, bins, judged, count)
        # One more bin for each field, of the members that lack it:
        counts = torch.cat([counts, members[:, None] - bins.gather(counts)], 1).int()
        field_of = torch.cat([bins.member.argmax(1), torch.arange(len(fields)).to(values.device)])
        missing = torch.full_like(judged, MISSING)
        ends = torch.stack([torch.cat([end, missing]) for end in (bins.least, bins.most)])
        used = counts.any(0)
        memory = cls(regime, counts[:, used], field_of[used], ends[:, used], values[:0, :2])
        memory.taught.fill_(len(values))
        return memory.to(values.device)

    @property
    def rows(self) -> int:
        return int(self.taught)

    def generate(self, count: int) -> Tensor:
        """Each deal gives every remembered value once, so no rare kind is lost to chance."""
        fields = int(self.field_of.max()) + 1
        deals = math.ceil(count * fields / int(self.counts.sum()))
        columns = [self._dealt(self.field_of == field, deals) for field in range(fields)]
        return torch.stack(columns, 1)[torch.randperm(len(columns[0]))[:count]]

    def _dealt(self, own: Tensor, deals: int) -> Tensor:
        """One field's values, cluster by cluster, and shuffled within each."""
        counts = self.counts[:, own]
        cells = torch.repeat_interleave(counts.flatten() * deals)
        cells = cells[torch.randperm(len(cells))]
        cells = cells[(cells // counts.shape[1]).argsort(stable=True)]
        least, most = self.ends[:, own][:, cells % counts.shape[1]]
        # Half lie on the bin's ends, which are real values: many fields hold only whole numbers.
        return torch.lerp(least, most, (2 * torch.rand_like(least) - 0.5).clamp(0, 1))


def replayed(memories: Sequence[Memory], count: int) -> list[Tensor]:
    """About `count` rows in all, of each lesson in proportion to its size."""
    total = sum(memory.rows for memory in memories)
    return [memory.generate(math.ceil(count * memory.rows / total)) for memory in memories]


def mixed_up(values: Tensor) -> Tensor:
    """Generated faults: these rows, each with some fields of another."""
    others = values[torch.randperm(len(values))]
    return torch.where(torch.rand_like(values) < _MIXED_SHARE, others, values)
