#!/usr/bin/env python3
"""Runs Formic on a private Slurm: run.py [PART_OF_A_SCENARIO'S_NAME]

It all happens in namespaces of its own. They have no network but loopback, and no process outlives them.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import scenarios
from cluster import Cluster
from machine import skip
from private_slurm import TOOLS, private_slurm

INSIDE = "--inside"
UNSHARE = (
    "setpriv",
    "--pdeathsig=KILL",
    "unshare",
    "--net",
    "--uts",
    "--pid",
    "--mount-proc",
    "--kill-child",
)


def timed(scenario: Callable[[Cluster], None], cluster: Cluster) -> float:
    started = time.monotonic()
    scenario(cluster)
    cluster.run("cluster", "down")
    return time.monotonic() - started


def run_inside(folder: Path, wanted: str = "") -> int:
    socket.sethostname("localhost")
    chosen = [scenario for scenario in scenarios.ALL if wanted in scenario.__name__]
    with private_slurm(folder / "slurm"), ThreadPoolExecutor(len(chosen)) as pool:
        clusters = [Cluster(folder / f"home-{at}") for at in range(len(chosen))]
        runs = [pool.submit(timed, *pair) for pair in zip(chosen, clusters, strict=True)]
        for scenario, cluster, run in zip(chosen, clusters, runs, strict=True):
            if failure := run.exception():
                print("FAILED", scenario.__name__, *traceback.format_exception(failure), cluster.account())
            else:
                print(f"ok {scenario.__name__} ({run.result():.0f} s)")
    return 1 if any(run.exception() for run in runs) else 0


def main() -> int:
    if INSIDE in sys.argv:
        return run_inside(Path(sys.argv[2]), *sys.argv[3:])
    environment = {name: os.environ[name] for name in ("PATH", "FORMIC", "PYTHONPATH")}
    if missing := [tool for tool in (*TOOLS, "unshare", "setpriv") if not shutil.which(tool)]:
        skip(f"it needs {', '.join(missing)}; Debian has them in slurm-wlm, munge and iproute2")
    if os.geteuid() != 0 or subprocess.call([*UNSHARE, "true"]) != 0:
        skip("it needs root, for namespaces and for Slurm's daemons")
    with tempfile.TemporaryDirectory(prefix="formic-slurm-") as folder:
        # The shell stays as the first process, and reaps orphans.
        inside = ("sh", "-c", '"$@"; exit', "init", sys.executable, "-B", __file__, INSIDE, folder)
        return subprocess.call([*UNSHARE, *inside, *sys.argv[1:]], env=environment)


if __name__ == "__main__":
    sys.exit(main())
