"""Lost attempts on two real outage traces, summed over five task lists."""

import random
import time
from collections.abc import Iterator
from math import log

from lab import DAY_S, Lab, Result, print_table
from public_data import TRACES, Trace

POLICIES = ["fifo", "blacklist", "trust-acosa"]
TARGET_LOAD = 0.7
SEEDS = range(1, 6)
SIGMA = 1  # Of the logarithm of a task's duration.


def totals(runs: list[Result]) -> tuple[float, float, float]:
    return (
        sum(run.attempts["lost"] for run in runs),
        sum(run.lost_work_s for run in runs),
        sum(run.response_s for run in runs),
    )


def task_rows(trace: Trace, load: float, seed: int) -> Iterator[str]:
    """CSV of Poisson arrivals that fill `load` of the workers, with log-normal durations of a day on average."""
    draws = random.Random(seed)
    arrivals_per_s = load * trace.workers / DAY_S
    mu = log(DAY_S) - SIGMA**2 / 2
    yield "submit_s,duration_s\n"
    submit_s = draws.expovariate(arrivals_per_s)
    while submit_s < trace.days * DAY_S:
        yield f"{round(submit_s)},{round(draws.lognormvariate(mu, SIGMA))}\n"
        submit_s += draws.expovariate(arrivals_per_s)


def replay_flags(lab: Lab, name: str, load: float, seed: int) -> list[object]:
    """For `formic simulate`. The files that they name last until the next call."""
    trace = TRACES[name]
    outages = lab.write("outages.csv", trace.as_csv())
    tasks = lab.write("tasks.csv", "".join(task_rows(trace, load, seed)))
    return ["--workers", trace.workers, "--outages", outages, "--tasks", tasks, "--seed", seed]


def rows(lab: Lab, trace: str, load: float) -> Iterator[list[object]]:
    runs: dict[str, list[Result]] = {policy: [] for policy in POLICIES}
    longest_s = dict.fromkeys(POLICIES, 0.0)
    for seed in SEEDS:
        flags = replay_flags(lab, trace, load, seed)
        for policy in POLICIES:
            start_s = time.monotonic()
            runs[policy] += lab.simulate(*flags, "--policy", policy)
            longest_s[policy] = max(longest_s[policy], time.monotonic() - start_s)

    for policy in POLICIES:
        own = totals(runs[policy])
        lost, work, response = (a / b for a, b in zip(own, totals(runs["fifo"]), strict=True))
        changes = [f"{lost - 1:+.1%}", f"{work - 1:+.1%}", f"{response - 1:+.2%}"]
        yield [trace, load, f"`{policy}`", f"{own[0]:.0f}", *changes, f"{longest_s[policy]:.1f} s"]
        if policy == "trust-acosa" and load == TARGET_LOAD:
            lab.at_most(f"{trace}: lost attempts over fifo's", lost, 0.75)
            lab.at_most(f"{trace}: mean response over fifo's", response, 1.01)
            lab.at_most(f"{trace}: a run's seconds", longest_s[policy], 30)


def run(lab: Lab) -> None:
    print_table(
        [
            "Trace",
            "Load",
            "Policy",
            "Lost attempts",
            "against `fifo`",
            "Lost work",
            "Mean response",
            "Slowest run",
        ],
        (row for load in (TARGET_LOAD, 0.9) for trace in TRACES for row in rows(lab, trace, load)),
    )
