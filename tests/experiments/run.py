#!/usr/bin/env python3
"""Prints the manual's tables of policy results: run.py [NAME...]

An experiment is a module in this folder with a docstring and a function `run(lab)`. The exit status is 1 if a
figure misses its target. FORMIC_BIN names the binary, and FORMIC_DATA the folder of public data (default
build/data); docs/results/data.md says where to get it.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from lab import Lab, LabError

NOT_EXPERIMENTS = ("run", "lab", "public_data", "public_data_test")


def main() -> int:
    stems = sorted(
        path.stem for path in Path(__file__).parent.glob("*.py") if path.stem not in NOT_EXPERIMENTS
    )
    modules = {stem.replace("_", "-"): importlib.import_module(stem) for stem in stems}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"  {name:14} {module.__doc__}" for name, module in modules.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the experiments to run (default: all)")
    names = parser.parse_args().names or list(modules)
    for name in names:
        if name not in modules:
            parser.error(f"unknown experiment '{name}'; choose from {', '.join(modules)}")

    with tempfile.TemporaryDirectory(prefix="formic-experiments-") as scratch:
        lab = Lab(Path(scratch))
        for name in names:
            print(f"## {name}: {modules[name].__doc__}\n", flush=True)
            try:
                modules[name].run(lab)
            except LabError as error:
                lab.missed.append(f"{name} did not finish: {error}")
    for miss in lab.missed:
        print(f"MISSED: {miss}", file=sys.stderr)
    return 1 if lab.missed else 0


if __name__ == "__main__":
    sys.exit(main())
