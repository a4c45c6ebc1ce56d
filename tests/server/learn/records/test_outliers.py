import torch

from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.records.outliers import SyntheticOutliers


def from_attacks(draw):
    """Which fields of the outliers are an attack's. Of the three, the first two go together."""
    with seeded(0):
        values, attack = torch.randint(500, (2000, 3)) * 2.0, torch.arange(2000) < 1000
        values[:, 1] = values[:, 0]
        values[attack] += 1
        return draw(SyntheticOutliers(values, attack), 2000) % 2 == 1


def parted(taken, one, other):
    return float((taken[:, one] != taken[:, other]).float().mean())


def test_close_outliers_keep_related_fields_together():
    taken = from_attacks(SyntheticOutliers.close)
    assert parted(taken, 0, 1) < 0.01
    assert parted(taken, 0, 2) > 0.25


def test_rough_outliers_part_them():
    assert parted(from_attacks(SyntheticOutliers.rough), 0, 1) > 0.1


def test_with_no_attack_they_are_blends_of_normal_rows():
    values = torch.arange(300.0).reshape(100, 3)
    made_up = SyntheticOutliers(values, torch.zeros(100, dtype=torch.bool)).close(20)
    assert torch.isin(made_up, values).all()
