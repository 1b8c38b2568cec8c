"""`make soak`: many runs under seeded random faults, each judged from the cluster."""

import argparse
import math
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.lab.soak.scenario import soak_once
from tests.lab.soak.stage import staged

_SEEDS_PER_PLANE = 50  # so that none grows without bound


def soak(seeds):
    tally, broken = Counter(), []
    with staged() as stage:
        for seed in seeds:
            started = time.monotonic()
            try:
                tally += soak_once(stage, seed)
                print(f"seed {seed}: kept, in {time.monotonic() - started:.1f}s", flush=True)
            except Exception as error:
                broken.append(seed)
                why = error if isinstance(error, AssertionError) else traceback.format_exc()
                print(f"seed {seed}: BROKEN: {why}", flush=True)
    return tally, broken


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.lab.soak", description=__doc__)
    parser.add_argument("--runs", type=positive, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--parallel", type=positive, default=1, help="how many control planes run at once")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    rounds = math.ceil(options.runs / (options.parallel * _SEEDS_PER_PLANE))
    planes = min(options.runs, rounds * options.parallel)
    with ProcessPoolExecutor(options.parallel) as pool:
        results = list(pool.map(soak, (seeds[index::planes] for index in range(planes))))
    for name, count in sorted(sum((tally for tally, _ in results), Counter()).items()):
        print(f"{count:6}  {name}")
    broken = sorted(seed for _, found in results for seed in found)
    print(f"{options.runs - len(broken)} of {options.runs} runs kept the promise; broken: {broken}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
