"""Run the conveyor's benchmarks. They need the `dev` extra, and Mosquitto for the soak."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.conveyor.belt import Rig
from benchmarks.conveyor.soak import soak
from benchmarks.measure import save


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=["soak", "steady", "overload", "learning"])
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--scale", type=float, default=1.0, help="of the numbers of parts; a trial run saves nothing")
    arguments = parser.parse_args()

    def parts(count: int) -> int:
        return max(10, round(arguments.scale * count))

    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(Path(scratch), arguments.preset)
        os.environ |= rig.wiring.environment
        experiments = {
            "steady": lambda: rig.run(parts(1000), parts_a_second=10),
            "overload": lambda: rig.run(parts(300), parts_a_second=40),
            "learning": lambda: rig.run(parts(300), parts_a_second=10, while_learning=True),
            "soak": lambda: soak(rig, parts(100_000)),
        }
        for name in arguments.experiments:
            print(name, result := {"preset": arguments.preset, **experiments[name]()}, flush=True)
            if arguments.scale == 1:
                save(f"conveyor-{name}", result)


if __name__ == "__main__":
    main()
