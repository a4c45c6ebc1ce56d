"""What a model keeps of each lesson and each class of attack, in place of the records: clusters.

The networks are retrained on rows that these generate. A VAE's decoder is too blurred for that: it
mixes the fields of unlike records, and a network that learns such rows calls attacks normal.
"""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_edge.rounding import significant
from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.prototypes import FEWEST_MEMBERS, MAX_ROWS, histograms
from wheeltap_server.learn.records.rows import chunks
from wheeltap_server.learn.replay import LessonMemory

_DIGITS = 3
_MIXED_SHARE = 0.3  # of the fields of a generated fault, taken from another record


class Memory(LessonMemory):
    """Each cluster has three records or more, and a histogram of each of their fields."""

    def __init__(self, regime: str, cells: Tensor, field_of: Tensor, ends: Tensor) -> None:
        super().__init__(regime)
        self.cells = nn.Buffer(cells)  # (3, cells): a cluster, a bin, and its members in that
        self.field_of = nn.Buffer(field_of)  # (bins,)
        self.ends = nn.Buffer(ends)  # (2, bins): the least and the most that lay in each
        self.taught = nn.Buffer(torch.zeros((), dtype=torch.long))  # rows; not all are clustered
        # Of a lesson's held-out rows, each less the level of its generated ones:
        self.scores: Tensor = nn.Buffer(torch.zeros(0, 2))  # its expert's raw scores
        self.odds: Tensor = nn.Buffer(torch.zeros(0))  # the classifier's
        self.is_learned = nn.Buffer(torch.tensor(False))  # or its expert has had no need to
        self.is_disputed = nn.Buffer(torch.tensor(False))  # the original classifier flags too much

    @classmethod
    def of(
        cls, regime: str, values: Tensor, fields: Sequence[RecordField], config: RecordConfig
    ) -> Self:
        quantiles = min(config.memory_bins, len(values) // config.rows_a_memory_bin)
        bins = Bins.fit(values, fields, max(quantiles, config.bins))
        judged = torch.tensor([not field.counted for field in fields]).to(values)
        count = min(config.memory_clusters, len(values) // config.rows_a_memory_cluster)
        counts, members = histograms(values, bins, judged, count, FEWEST_MEMBERS)
        # One more bin for each field, of the members that lack it:
        counts = torch.cat([counts, members[:, None] - bins.gather(counts)], 1).long()
        field_of = torch.cat([bins.member.argmax(1), torch.arange(len(fields)).to(values.device)])
        missing = torch.full_like(judged, MISSING)
        ends = torch.cat([_ends_of(bins, values), missing.expand(2, -1)], 1)
        cells = torch.vstack([counts.nonzero().T, counts[counts > 0]]).int()
        memory = cls(regime, cells, field_of, ends)
        memory.taught.fill_(len(values))
        return memory.to(values.device)

    @classmethod
    def shaped_like(cls, weights: dict[str, Tensor]) -> Self:
        regime = bytes(weights["name"].tolist()).decode()
        memory = cls(regime, weights["cells"], weights["field_of"], weights["ends"])
        memory.scores, memory.odds = weights["scores"], weights["odds"]
        return memory

    @property
    def rows(self) -> int:
        return int(self.taught)

    def generate(self, count: int) -> Tensor:
        """Each deal gives every remembered value once, so no rare kind is lost to chance."""
        field_of, fields = self.field_of[self.cells[1]], int(self.field_of.max()) + 1
        deals = math.ceil(count * fields / int(self.cells[2].sum()))
        columns = [self._dealt(self.cells[:, field_of == field], deals) for field in range(fields)]
        return torch.stack(columns, 1)[torch.randperm(len(columns[0]))[:count]]

    def _dealt(self, cells: Tensor, deals: int) -> Tensor:
        """One field's values, cluster by cluster, and shuffled within each."""
        cluster, bin_, members = cells
        dealt = torch.repeat_interleave(members * deals)
        dealt = dealt[torch.randperm(len(dealt))]
        least, most = self.ends[:, bin_[dealt[cluster[dealt].argsort(stable=True)]]]
        # Half lie on the bin's ends, which are real values: many fields hold only whole numbers.
        return torch.lerp(least, most, (2 * torch.rand_like(least) - 0.5).clamp(0, 1))


def _ends_of(bins: Bins, values: Tensor) -> Tensor:
    """A value that records share is kept exactly, as it may tell a class. Others are rounded."""
    ends = torch.stack([bins.least, bins.most])
    shared = sum((bins.spread(rows)[:, None] == ends).sum(0) for rows in chunks(values[:MAX_ROWS]))
    rounded = ends.new_tensor([[significant(end, _DIGITS) for end in own] for own in ends.tolist()])
    return torch.where((bins.ordered == 0) | (shared >= FEWEST_MEMBERS), ends, rounded)


def memories_of_attacks(
    values: Tensor,
    labels: Tensor,
    classes: Sequence[str],
    fields: Sequence[RecordField],
    config: RecordConfig,
) -> list[Memory]:
    """One for each class that has rows enough for a cluster. `labels` count them from 1."""
    memories, most = [], config.remembered_attacks // len(classes)
    for label, name in enumerate(classes, 1):
        if len(own := values[labels == label]) >= FEWEST_MEMBERS:
            memories.append(Memory.of(name, own[torch.randperm(len(own))[:most]], fields, config))
            memories[-1].taught.fill_(len(own))
    return memories


def replayed(memories: Sequence[Memory], count: int) -> list[Tensor]:
    """About `count` rows in all, of each lesson in proportion to its size."""
    total = sum(memory.rows for memory in memories)
    return [memory.generate(math.ceil(count * memory.rows / total)) for memory in memories]


def mixed_up(values: Tensor) -> Tensor:
    """Generated faults: these rows, each with some fields of another."""
    others = values[torch.randperm(len(values))]
    return torch.where(torch.rand_like(values) < _MIXED_SHARE, others, values)
