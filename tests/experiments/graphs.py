"""Recorded workflows on workers of unlike speeds, against offline HEFT."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean

from lab import Lab, print_table, repeated
from public_data import WORKFLOWS

WORKER_COUNTS = (8, 32)
SPEEDS = (2, 1, 0.5, 0.5)  # Each of a quarter of the workers.
SEEDS = 5
OPTION = "queues.default.options."
# The policy, and the scenario's keys that differ.
VARIANTS = {
    "`fifo`": ("fifo", []),
    "`heft`": ("heft", []),
    "`trust-acosa`": ("trust-acosa", []),
    "with no search": ("trust-acosa", [OPTION + "search_share=0"]),
    "with ants alone": ("trust-acosa", [OPTION + "anneal=0"]),
    "with annealing alone": ("trust-acosa", [OPTION + "ants=0"]),
    "`heft`, durations unknown": ("heft", ["jobs.0.known=false"]),
    "`trust-acosa`, durations unknown": ("trust-acosa", ["jobs.0.known=false"]),
}


def offline_heft_s(path: Path, speeds: Sequence[float]) -> float:
    """HEFT with insertion and no overheads. It shares no code with the policy."""
    workflow = json.loads(path.read_text())["workflow"]
    work_s = {task["id"]: task["runtimeInSeconds"] for task in workflow["execution"]["tasks"]}
    parents = {task["id"]: task["parents"] for task in workflow["specification"]["tasks"]}
    children = {task: [other for other in parents if task in parents[other]] for task in parents}

    @cache
    def rank(task: str) -> tuple[float, int]:
        """The longest path from the task. Its count of tasks puts a parent that takes no time first."""
        path_s, count = max(map(rank, children[task]), default=(0, 0))
        return path_s + work_s[task], count + 1

    busy: list[list[tuple[float, float]]] = [[] for _ in speeds]
    ends_s: dict[str, float] = {}
    for task in sorted(parents, key=rank, reverse=True):
        options = []
        for worker, speed in enumerate(speeds):
            start_s, run_s = max(map(ends_s.__getitem__, parents[task]), default=0), work_s[task] / speed
            for from_s, to_s in busy[worker]:
                if start_s + run_s <= from_s:
                    break
                start_s = max(start_s, to_s)
            options.append((start_s + run_s, worker, start_s))
        ends_s[task], worker, start_s = min(options)
        busy[worker] = sorted([*busy[worker], (start_s, ends_s[task])])
    return max(ends_s.values())


def scenario(lab: Lab, name: str, worker_count: int) -> Path:
    groups = "".join(
        f"[[workers]]\nname = 'group{number}'\ncount = {worker_count // len(SPEEDS)}\nspeed = {speed}\n"
        for number, speed in enumerate(SPEEDS)
    )
    return lab.write(
        f"{name}-{worker_count}.toml", f"{groups}[[jobs]]\nworkflow = '{WORKFLOWS[name].path()}'\n"
    )


def rows(lab: Lab, cases: Sequence[tuple[str, int]]) -> Iterator[list[str]]:
    offline_s = [
        offline_heft_s(WORKFLOWS[name].path(), SPEEDS * (count // len(SPEEDS))) for name, count in cases
    ]
    yield ["offline HEFT, seconds", *(f"{seconds:.0f}" for seconds in offline_s), ""]

    def row(label: str, makespans_s: Sequence[float]) -> list[str]:
        ratios = [makespan_s / base_s for makespan_s, base_s in zip(makespans_s, offline_s, strict=True)]
        if label == "`trust-acosa`":
            lab.at_most("trust-acosa over offline HEFT, in geometric mean", geometric_mean(ratios), 1)
            lab.at_most("trust-acosa over offline HEFT, at worst", max(ratios), 1.03)
        return [label, *(f"{ratio:.3f}" for ratio in (*ratios, geometric_mean(ratios)))]

    def makespans_s(policy: str, settings: Sequence[str]) -> list[float]:
        flags = ["--policy", policy, "--seeds", str(SEEDS), *repeated("--set", settings)]
        return [lab.simulate(scenario(lab, *case), *flags)[0].makespan_s for case in cases]

    for label, variant in VARIANTS.items():
        yield row(label, makespans_s(*variant))
    once_s = makespans_s("trust-acosa", ["jobs.0.known=false"])
    twice_s = makespans_s("trust-acosa", ["jobs.0.known=false", "jobs.0.repeat=2"])
    yield row(
        "its second run, durations learned", [both - one for both, one in zip(twice_s, once_s, strict=True)]
    )


def run(lab: Lab) -> None:
    cases = [(name, count) for name in WORKFLOWS for count in WORKER_COUNTS]
    print_table(
        ["Makespan", *(f"{name}, {count}" for name, count in cases), "Geometric mean"], rows(lab, cases)
    )
