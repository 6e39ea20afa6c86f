"""Recorded workflows on the paper's cluster, five runs of each, and one of them on real processes."""

from collections.abc import Iterator

import paper
from lab import Lab, print_table
from public_data import WORKFLOWS

LIVE = ("montage", 0.02)  # And the factor of its durations.


def row(lab: Lab, name: str, time_scale: float, *flags: object) -> list[str]:
    cluster = paper.SCENARIO.read_text().partition("[[jobs]]")[0]
    jobs = f"[[jobs]]\nworkflow = '{WORKFLOWS[name].path()}'\ntime_scale = {time_scale}\nrepeat = 5\nmax_attempts = 0\n"
    results = lab.simulate(
        lab.write("flaky.toml", cluster + jobs), "--policy", "fifo,heft,trust-acosa", *flags
    )
    label = f"{name}, live" if flags else name
    ratio = results[2].makespan_s / results[1].makespan_s
    lab.at_most(f"{label}: trust-acosa's makespan over heft's", ratio, 0.85)
    return [label, *(f"{result.makespan_s:.4g} s" for result in results), f"{ratio:.2f}"]


def rows(lab: Lab) -> Iterator[list[str]]:
    yield from (row(lab, name, 1) for name in WORKFLOWS)
    yield row(lab, *LIVE, "--live", "--seeds", 1)


def run(lab: Lab) -> None:
    print_table(["Five runs of", "`fifo`", "`heft`", "`trust-acosa`", "against `heft`"], rows(lab))
