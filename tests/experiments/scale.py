"""Processor time per simulated task as the cluster grows, with a tenth of the workers unreliable."""

import os

from lab import BINARY, Lab, LabError, print_table

TASKS = 1_000_000
SIZES = (100, 1_000, 10_000)
RUNS = 5
SCENARIO = """
[[workers]]
name = "sound"
count = {sound}

[[workers]]
name = "shaky"
count = {shaky}
faults = {{ task_failure = 0.3 }}

[[jobs]]
tasks = {tasks}
duration = "60s"
spread = 0.5
max_attempts = 0
"""


def cost(lab: Lab, policy: str, workers: int) -> tuple[float, float]:
    """Microseconds for each task, and the peak memory in MiB."""
    shaky = workers // 10
    scenario = lab.write("scale.toml", SCENARIO.format(sound=workers - shaky, shaky=shaky, tasks=TASKS))
    words = [str(BINARY), "simulate", str(scenario), "--policy", policy]
    silence = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    _, status, usage = os.wait4(os.posix_spawn(BINARY, words, os.environ, file_actions=[silence]), 0)
    if status != 0:
        raise LabError(f"{' '.join(words)} failed")
    return (usage.ru_utime + usage.ru_stime) / TASKS * 1e6, usage.ru_maxrss / 1024


def medians(lab: Lab, policy: str) -> list[tuple[float, float]]:
    """The sizes take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[cost(lab, policy, size) for size in SIZES] for _ in range(RUNS)]
    return [sorted(runs)[RUNS // 2] for runs in zip(*rounds, strict=True)]


def run(lab: Lab) -> None:
    costs = {policy: medians(lab, policy) for policy in ("fifo", "trust-acosa")}
    print_table(
        ["Time per task, and memory", *(f"{size:,} workers" for size in SIZES)],
        (
            [f"`{policy}`", *(f"{us:.1f} µs, {mib:.0f} MiB" for us, mib in row)]
            for policy, row in costs.items()
        ),
    )
    (small_us, _), *_, (large_us, _) = costs["trust-acosa"]
    lab.at_most("the time per task on the large cluster over the small", large_us / small_us, 2)
