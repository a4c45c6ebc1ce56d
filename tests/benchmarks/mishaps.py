"""Whether a gross fault is still reported after random mixtures of clock and link trouble."""

import argparse
import logging

from tests.support.mishaps import draw

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--draws", type=int, default=1000)
parser.add_argument("--first", type=int, default=0, help="the first draw's seed")
options = parser.parse_args()
logging.disable(logging.WARNING)
failed = 0
for seed in range(options.first, options.first + options.draws):
    if wrong := draw(seed):
        failed += 1
        print(f"seed {seed}: {wrong}", flush=True)
print(f"{options.draws - failed} of {options.draws} draws gave the right incidents")
raise SystemExit(failed > 0)
