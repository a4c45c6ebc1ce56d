"""What the papers' benchmarks share: options, results kept between runs, and plots."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch


def parse_options(summary, parts):
    parser = argparse.ArgumentParser(description=summary)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--plots", type=Path, default=Path("docs/plots"))
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path("build/benchmarks"),
        help="finished runs are kept here and not repeated: delete it to start afresh",
    )
    return parser.parse_args()


def kept(folder, name, compute):
    """The result of `compute`, from an earlier run if that got so far."""
    path = folder / f"{name}.json"
    if not path.exists():
        result = json.dumps(compute(), default=float)
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def spread(values, style=".3f"):
    """The mean over seeds and their standard deviation."""
    if None in values:
        return ""
    mean = format(np.mean(values), style)
    return f"{mean} ± {np.std(values, ddof=1):{style}}" if len(values) > 1 else mean


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def save_plot(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)
    plt.close(figure)
