"""The task sequences of Wiewel and Yang (2019): each task adds one class to what is normal."""

import gzip
from dataclasses import dataclass

import numpy as np
import torch

from tests.benchmarks.papers.intrusions import KDD_FAMILIES, find, read_kdd

_JUDGED_ANOMALIES = 5000


@dataclass(frozen=True)
class Tasks:
    train: list[torch.Tensor]
    test: list[torch.Tensor]
    anomalies: torch.Tensor

    def to(self, device):
        train, test = ([rows.to(device) for rows in part] for part in (self.train, self.test))
        return Tasks(train, test, self.anomalies.to(device))


def kdd(folder):
    """Denial of service is the anomaly. The other attacks become normal, in alphabetical order."""
    table = read_kdd(folder)
    labels = table.pop("class").to_numpy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].factorize(sort=True)[0]
    values = table.to_numpy(np.float32)
    values = (values - values.min(0)) / np.maximum(np.ptp(values, axis=0), 1e-9)
    order = np.random.default_rng(0).permutation(len(values))
    rows, labels = torch.from_numpy(values[order]), labels[order]
    names = ["normal", *sorted(set(labels) - {"normal", *KDD_FAMILIES["DoS"]})]
    classes = [rows[labels == name] for name in names]
    return Tasks(
        [rows[len(rows) // 10 :] for rows in classes],
        [rows[: len(rows) // 10] for rows in classes],
        rows[np.isin(labels, KDD_FAMILIES["DoS"])][:_JUDGED_ANOMALIES],
    )


def mnist(folder):
    """The digit 0 is the anomaly. The digits 1 to 9 become normal in turn."""
    train, test = (_digits(folder / "mnist", part) for part in ("train", "t10k"))
    return Tasks(train[1:], test[1:], test[0])


def _digits(folder, part):
    images = _idx(find(folder, f"{part}-images-idx3-ubyte"), header=16).reshape(-1, 784)
    labels = _idx(find(folder, f"{part}-labels-idx1-ubyte"), header=8)
    return [torch.from_numpy(images[labels == digit] / np.float32(255)) for digit in range(10)]


def _idx(path, header):
    content = path.read_bytes()
    content = gzip.decompress(content) if path.suffix == ".gz" else content
    return np.frombuffer(content, np.uint8, offset=header)
