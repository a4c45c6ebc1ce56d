"""How well scores and alarms agree with labels. Every figure counts rows, with no adjustment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.detector import Scores
from wheeltap_edge.readings import Floats, Texts

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Figures:
    """A share is None where the labels leave it undefined."""

    faulty_rows: int
    normal_rows: int
    caught: float | None  # of the faulty rows: recall
    false_alarms: float | None  # of the normal rows: FAR
    precision: float | None
    f1: float | None
    average_precision: float | None
    auc: float | None
    macro_f1: float | None = None  # over the true classes, where the model names any

    def as_text(self) -> dict[str, str]:
        shares = {
            "Faults caught": self.caught,
            "False alarms (FAR)": self.false_alarms,
            "Precision": self.precision,
        }
        measures = {
            "F1": self.f1,
            "Macro-F1": self.macro_f1,
            "Average precision": self.average_precision,
            "AUC": self.auc,
        }
        return {
            "Faulty rows": f"{self.faulty_rows:,}",
            "Normal rows": f"{self.normal_rows:,}",
            **{name: f"{share:.1%}" for name, share in shares.items() if share is not None},
            **{name: f"{value:.3f}" for name, value in measures.items() if value is not None},
        }


def measure(
    scores: Scores, faulty: Mask, labels: Texts | None = None, rows: Mask | slice = slice(None)
) -> Figures:
    """Rows without a score rank lowest. With `labels`, the classes named are judged too."""
    score, anomaly, faulty = scores.score[rows], scores.anomaly[rows], faulty[rows]
    hits, alarms, faults = (int(mask.sum()) for mask in (anomaly & faulty, anomaly, faulty))
    normal = len(faulty) - faults
    precision, auc = _ranking(score, faulty) if faults and normal else (None, None)
    return Figures(
        faulty_rows=faults,
        normal_rows=normal,
        caught=_share(hits, faults),
        false_alarms=_share(alarms - hits, normal),
        precision=_share(hits, alarms),
        f1=_share(2 * hits, alarms + faults) if faults else None,
        average_precision=precision,
        auc=auc,
        macro_f1=None
        if labels is None
        else _macro_f1(np.where(faulty, labels[rows], "normal"), scores.classes[rows]),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _ranking(score: Floats, faulty: Mask) -> tuple[float, float]:
    """Average precision and the area under the ROC curve, with ties taken together."""
    _, level = np.unique(-np.nan_to_num(score, nan=-np.inf), return_inverse=True)
    rows, faults = np.bincount(level), np.bincount(level, faulty)
    hits, normal = np.cumsum(faults), rows - faults
    precision = np.sum(faults * hits / np.cumsum(rows)) / hits[-1]
    auc = np.sum(normal * (hits - faults / 2)) / (hits[-1] * normal.sum())
    return float(precision), float(auc)


def _macro_f1(truth: Texts, named: Texts) -> float:
    pairs = ((truth == label, named == label) for label in set(truth))
    return float(
        np.mean([2 * np.sum(true & said) / (true.sum() + said.sum()) for true, said in pairs])
    )
