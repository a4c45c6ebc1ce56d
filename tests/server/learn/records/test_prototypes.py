import pytest
import torch

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.prototypes import Prototypes

FIELDS = [
    RecordField(name="protocol", categories=("tcp", "udp")),
    RecordField(name="sent"),
    RecordField(name="received"),
    RecordField(name="recent", counted=True),
]
POLL, DOWNLOAD, BACKUP, STRAY = (0, 60, 60, 5), (0, 60, 9e4, 5), (1, 9e4, 60, 5), (0, 3e3, 3e3, 5)
NEAR, FAR = 10, 100


@pytest.fixture(scope="module")
def squares():
    """Each field's squared distance, among 3,000 rows of which 6 are backups and 1 a stray."""
    values = torch.tensor([POLL] * 2000 + [DOWNLOAD] * 993 + [BACKUP] * 6 + [STRAY])
    with seeded(0):
        values[:, 1:3] *= 1 + 0.02 * torch.randn(len(values), 2)
        bins = Bins.fit(values, FIELDS, RecordConfig().bins)
        prototypes = Prototypes.fit(values, bins, torch.tensor([1.0, 1, 1, 0]), RecordConfig())
    return lambda row: bins.gather(prototypes(bins.locate(torch.tensor([row]).float())[0]))[0]


@pytest.mark.parametrize("row", [POLL, DOWNLOAD, BACKUP])
def test_a_rare_kind_is_as_near_as_a_common_one(squares, row):
    assert squares(row).sum() < NEAR


def test_usual_values_that_never_met_are_far(squares):
    assert squares((1, 60, 9e4, 5)).sum() > FAR


def test_the_odd_field_bears_the_distance(squares):
    assert (squares((0, 1500, 9e4, 5)) > FAR).tolist() == [False, True, False, False]


def test_a_single_row_is_not_remembered(squares):
    assert squares(STRAY).sum() > NEAR


def test_missing_and_unjudged_fields_add_nothing(squares):
    assert squares((0, MISSING, 60, 5000))[[1, 3]].tolist() == [0, 0]
