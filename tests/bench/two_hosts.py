"""Sorts on two workers, on one namespace host or on two: two_hosts.py HOSTS INPUT OUTPUT

Prints the seconds of `formic run`. The cluster is up before that, and FORMIC names the binary.
"""

import sys
import tempfile
import time
from pathlib import Path

from machine import wait_until
from network import Host, isolate, make_bridge


def main(host_count: int, source: Path, output: Path) -> None:
    make_bridge()
    with tempfile.TemporaryDirectory() as root:
        head, other = (Host(Path(root), number, name) for number, name in enumerate(("ash", "birch"), 1))
        try:
            if host_count == 1:
                head.run("cluster", "up", "--workers=2")
            else:
                head.run("cluster", "up", "--workers=1", "--listen=0.0.0.0:7070")
                head.run("cluster", "invite", "worker", "lab")
                other.start("tasktracker", "--join=lab.access", "--slots=1")
            wait_until("two workers are up", lambda: len(head.workers()) == 2)
            start = time.perf_counter()
            head.run("run", "sort", source, "-o", output, "--verify=off")
            print(time.perf_counter() - start)
        finally:
            other.remove()
            head.remove()


if __name__ == "__main__":
    isolate()
    main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]).resolve())
