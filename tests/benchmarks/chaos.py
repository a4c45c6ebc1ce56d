"""Nothing lost and nothing doubled, through many kills, broker restarts and cut links."""

import argparse
import random
import tempfile
from pathlib import Path

from tests.support.chaos import check_nothing_is_lost
from tests.support.pump import START, train_on_network, trained
from tests.support.whole_plant import Size, check_a_whole_plant
from wheeltap_server.demo.pump import Pump, write_csv

ASSETS_AN_AGENT, ROWS = 50, 1000


def one_gateway(folder, pump_model, kills, seed):
    chance = random.Random(seed)
    troubles = chance.choices(["kill agent", "kill server"], [2, 1], k=kills)
    troubles += ["restart broker", "cut links"] * 4
    chance.shuffle(troubles)
    models = pump_model, train_on_network(folder)
    for name, with_server in (("with a server", True), ("alone", False)):
        (folder / name).mkdir()
        incidents = check_nothing_is_lost(folder / name, models, troubles, with_server, 30)
        print(
            f"{name}: after {kills} kills, 4 broker restarts and 4 cut links, all "
            f"{incidents} incidents and every score equal an undisturbed run's"
        )


def whole_plant(folder, pump_model, kills, seed, assets):
    size = Size(assets, max(2, assets // ASSETS_AN_AGENT), ROWS)
    incidents, memory = check_a_whole_plant(folder, pump_model, size, kills, seed)
    print(
        f"{assets * ROWS:,} messages of {assets:,} assets on {size.agents} agents: after {kills} "
        f"kills, each was scored once, and all {incidents:,} incidents equal an undisturbed run's"
    )
    for name, sizes in memory.items():
        print(f"MB of the {name} after each tenth:", *(f"{each:.0f}" for each in sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--plant",
        type=int,
        metavar="ASSETS",
        help=f"a whole plant: {ROWS:,} messages an asset, and {ASSETS_AN_AGENT} assets an agent",
    )
    arguments = parser.parse_args()
    if arguments.plant is not None and arguments.plant < 2:
        parser.error("a plant has at least 2 assets")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = trained(write_csv(folder / "usual.csv", Pump(START).samples(2000)), "pump")
        if arguments.plant:
            whole_plant(folder, model, arguments.kills, arguments.seed, arguments.plant)
        else:
            one_gateway(folder, model, arguments.kills, arguments.seed)


if __name__ == "__main__":
    main()
