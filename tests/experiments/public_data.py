"""The public data sets: where each is published, and how it becomes an experiment's input.

Files are read from FORMIC_DATA under their published names. Nothing here downloads.
"""

import csv
import json
import os
import random
from calendar import timegm
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import strptime

from lab import DAY_S, ROOT, LabError

Outage = tuple[int, int, int]  # A node's number, and the seconds when it went down and came up.


@dataclass(frozen=True)
class Published:
    name: str
    url: str
    licence: str

    def path(self) -> Path:
        path = Path(os.environ.get("FORMIC_DATA") or ROOT / "build/data").resolve() / self.name
        if not path.is_file():
            raise LabError(
                f"{path} is missing; get it from {self.url} ({self.licence}), "
                "or set FORMIC_DATA to the folder that holds it"
            )
        return path


def on_github(repository: str, commit: str, path: str, licence: str) -> Published:
    url = f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"
    return Published(Path(path).name, url, licence)


# Makespans, from Gogos et al., Future Generation Computer Systems 60, 2016.
BEST_KNOWN = {
    "u_c_hihi.0": 7358942.8,
    "u_c_hilo.0": 152812.2,
    "u_c_lohi.0": 238649.0,
    "u_c_lolo.0": 5135.7,
    "u_i_hihi.0": 2924720.0,
    "u_i_hilo.0": 73202.1,
    "u_i_lohi.0": 101527.0,
    "u_i_lolo.0": 2533.4,
    "u_s_hihi.0": 4080153.5,
    "u_s_hilo.0": 95553.3,
    "u_s_lohi.0": 121000.9,
    "u_s_lolo.0": 3419.4,
}
# Formic reads the matrices and the workflows as they are published.
MATRICES = {
    name: on_github(
        "chgogos/hcsp", "8c213217b73b78c5bf69c5e090196c3c2cf46a7c", f"512x16/{name}", "Apache-2.0"
    )
    for name in BEST_KNOWN
}
WORKFLOWS = {
    name: on_github("wfcommons/WfInstances", "4d1d2d5a1fe7610725d0f03159591cce1d0f1352", path, "LGPL-3.0")
    for name, path in {
        "epigenomics": "pegasus/epigenomics/epigenomics-chameleon-ilmn-2seq-50k-001.json",
        "montage": "pegasus/montage/montage-chameleon-2mass-025d-001.json",
        "rnaseq": "nextflow/legacy/rnaseq-dirt02-001.json",
        "soykb": "pegasus/soykb/soykb-chameleon-10fastq-20ch-001.json",
    }.items()
}

LANL_SYSTEM, LANL_DAYS = "20", 500
NUMBERING_SEED = 7  # The manual's figures depend on it.


def read_infinitehbd(text: str) -> Iterator[Outage]:
    """From a JSON list of events, timed in days. Nodes are numbered as they first appear."""
    times_s: dict[str, dict[str, list[int]]] = {}
    for event in json.loads(text):
        of_node = times_s.setdefault(event["node_id"], {"fault_start": [], "fault_end": []})
        of_node[event["event_type"]].append(round(event["event_time"] * DAY_S))
    for node, of_node in enumerate(times_s.values()):
        # Faults that overlap may be paired wrongly, which leaves their union the same.
        for down_s, up_s in zip(sorted(of_node["fault_start"]), sorted(of_node["fault_end"]), strict=True):
            yield node, down_s, up_s


def read_lanl(text: str) -> Iterator[Outage]:
    """From CSV under a line of title, timed from the system's first failure. Clock changes are ignored."""

    def seconds(row: dict[str, str], column: str) -> int:
        # The years have four digits, whatever the heading says.
        return timegm(strptime(row[f"{column} (mm/dd/yy hh:mm)"], "%m/%d/%Y %H:%M"))

    failures = [
        (int(row["nodenumz"]), seconds(row, "Prob Started"), seconds(row, "Prob Fixed"))
        for row in csv.DictReader(text.splitlines()[1:], restval="")
        if row["System"] == LANL_SYSTEM
    ]
    first_s = min((down_s for _, down_s, _ in failures), default=0)
    for node, down_s, up_s in failures:
        if down_s - first_s < LANL_DAYS * DAY_S:
            yield node, down_s - first_s, up_s - first_s


def merged(outages: Iterable[Outage]) -> list[Outage]:
    """Joins a node's outages that overlap or touch. Each lasts at least a second."""
    joined: list[Outage] = []
    for node, down_s, up_s in sorted(outages):
        if joined and joined[-1][0] == node and down_s <= joined[-1][2]:
            _, down_s, earlier_up_s = joined.pop()
            up_s = max(up_s, earlier_up_s)
        joined.append((node, down_s, max(up_s, down_s + 1)))
    return joined


@dataclass(frozen=True)
class Trace:
    file: Published
    read: Callable[[str], Iterable[Outage]]
    workers: int
    days: int

    def as_csv(self) -> str:
        """For `formic simulate --outages`. Workers are shuffled, so that a number says nothing of health."""
        path = self.file.path()
        numbers = list(range(self.workers))
        random.Random(NUMBERING_SEED).shuffle(numbers)
        try:
            outages = merged(self.read(path.read_text(encoding="latin-1")))
            rows = sorted((down_s, up_s, numbers[node]) for node, down_s, up_s in outages)
            if not rows:
                raise ValueError("no outages")
        except (LookupError, TypeError, ValueError, csv.Error) as error:
            raise LabError(f"{path} is not as published at {self.file.url}: {error!r}") from error
        return "worker,down_s,up_s\n" + "".join(f"{worker},{down},{up}\n" for down, up, worker in rows)


TRACES = {
    "infinitehbd": Trace(
        on_github(
            "stepfun-ai/InfiniteHBD-Trace",
            "7aacdc8c3d2352c5b784bc0ea31756e1620daed1",
            "fault_trace.json",
            "Apache-2.0",
        ),
        read_infinitehbd,
        workers=400,
        days=348,
    ),
    "lanl-20": Trace(
        Published(
            "LA-UR-05-7318-failure-data-1996-2005.csv",
            "https://usrc.lanl.gov/data/failure-data.php",
            "public release; cite Los Alamos National Laboratory",
        ),
        read_lanl,
        workers=512,
        days=LANL_DAYS,
    ),
}
