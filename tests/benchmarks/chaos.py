"""Nothing lost and nothing doubled, through many kills, broker restarts and cut links."""

import argparse
import random
import tempfile
from pathlib import Path

from tests.support.chaos import check_nothing_is_lost
from tests.support.pump import START, train_on_network, trained
from wheeltap_server.demo.pump import Pump, write_csv


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    troubles = chance.choices(["kill agent", "kill server"], [2, 1], k=arguments.kills)
    troubles += ["restart broker", "cut links"] * 4
    chance.shuffle(troubles)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        history = write_csv(folder / "usual.csv", Pump(START).samples(2000))
        models = trained(history, "pump"), train_on_network(folder)
        for name, with_server in (("with a server", True), ("alone", False)):
            (folder / name).mkdir()
            incidents = check_nothing_is_lost(folder / name, models, troubles, with_server, 30)
            print(
                f"{name}: after {arguments.kills} kills, 4 broker restarts and 4 cut links, all "
                f"{incidents} incidents and every score equal an undisturbed run's"
            )


if __name__ == "__main__":
    main()
