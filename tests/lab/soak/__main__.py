"""`make soak`: many runs under seeded random faults, with the promise checked after each."""

import argparse
import sys
from collections import Counter

from tests.lab.control_plane import ControlPlane
from tests.lab.soak.scenario import soak_once
from tests.lab.stand_ins.install import Install


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options, tally, broken = parser.parse_args(), Counter(), []
    with ControlPlane() as plane:
        install = Install(plane.api)
        for seed in range(options.first_seed, options.first_seed + options.runs):
            try:
                soak_once(plane, install, seed, tally)
                print(f"seed {seed}: kept", flush=True)
            except AssertionError as error:
                broken.append(seed)
                print(f"seed {seed}: BROKEN: {error}", flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:6}  {name}")
    print(f"{options.runs - len(broken)} of {options.runs} runs kept the promise; broken: {broken}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
