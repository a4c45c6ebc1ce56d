import pytest
import torch

from tests.server.learn.records.test_prototypes import BACKUP, DOWNLOAD, FIELDS, POLL, STRAY
from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.memory import Memory

UNMEASURED = (1, 60, MISSING, 5)
KINDS = {POLL: 600, DOWNLOAD: 390, BACKUP: 4, UNMEASURED: 6}


def remembered(kinds, seed):
    values = torch.tensor([row for row, count in kinds.items() for _ in range(count)]).float()
    with seeded(seed):
        return Memory.of("plant", values, FIELDS, RecordConfig())


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_is_replayed_in_its_share_and_none_is_mixed_with_another(seed):
    rows = remembered(KINDS, seed).generate(2000)
    counts = [int((rows == torch.tensor(kind)).all(1).sum()) for kind in KINDS]
    assert counts == [2 * count for count in KINDS.values()]


@pytest.mark.parametrize("seed", range(3))
def test_no_cluster_is_a_single_record(seed):
    memory = remembered(KINDS | {STRAY: 1}, seed)
    members = memory.cells[0].bincount(memory.cells[2]) // len(FIELDS)
    assert (members.min() >= 3, members.sum()) == (True, 1001)
