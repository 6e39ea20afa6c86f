"""Thousands of jobs with faults, after which nothing that the cluster holds may still be growing."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

import processes
from cluster import FOLDER, Cluster, local_cluster
from measure import Settings
from mixed_jobs import Job
from results import Figure

ROUNDS = 40
JOBS_AT_ONCE = 4
IDLE_S = 10
# By what share the last quarter may exceed the second. What grows with every job rises by over 100%.
GROWTH_LIMIT = 0.1
# For small counts, such as the folders that a wiped worker has yet to make again.
SLACK = 5
# The sound workers are never killed, and nor is the JobTracker after the first quarter: a restart would hide
# a leak.
CONFIG = """
cluster = {{ kept_jobs = {kept_jobs}, same_host_shortcut = false }}
recovery = {{ max_lost_attempts = 0 }}

[queues.default]
policy = "trust-acosa"

[[workers]]
name = "sound"
count = 2

[[workers]]
name = "shaky"
count = 2
faults = {{ task_failure = 0.05, damaged_block = 0.03, crash = 0.002, message_repeat = 0.01, message_drop = 0.002 }}
"""


def held_by(folder: Path) -> tuple[int, int]:
    """Its entries and their bytes."""
    entries = size_bytes = 0
    for parent, folders, files in os.walk(folder):
        entries += len(folders) + len(files)
        for name in files:
            with suppress(FileNotFoundError):
                size_bytes += os.path.getsize(f"{parent}/{name}")
    return entries, size_bytes


def sample(cluster: Cluster) -> dict[str, float]:
    """Taken between rounds, when no job runs."""
    jobtracker = cluster.jobtracker_pid()
    sound = [worker["pid"] for worker in cluster.ask("workers") if worker["name"].startswith("sound")]
    scratch_entries, scratch_bytes = held_by(FOLDER / "scratch")
    return {
        "JobTracker's memory, KiB": processes.resident_kib(jobtracker),
        "JobTracker's descriptors": processes.descriptors(jobtracker),
        "sound workers' memory, KiB": sum(map(processes.resident_kib, sound)),
        "sound workers' descriptors": sum(map(processes.descriptors, sound)),
        "scratch and checkpoint entries": scratch_entries + held_by(FOLDER / "checkpoints")[0],
        "scratch space, bytes": scratch_bytes,
        "task log entries": sum(1 + held_by(folder)[0] for folder in (FOLDER / "logs").glob("job-*")),
        "journal, KiB": (FOLDER / "journal" / "journal.sqlite").stat().st_size / 1024,
        "journal's log, KiB": (FOLDER / "journal" / "journal.sqlite-wal").stat().st_size / 1024,
    }


def levelling(name: str, values: list[float]) -> Figure:
    quarter = len(values) // 4
    earlier, later = median(values[quarter : 2 * quarter]), median(values[-quarter:])
    measured = f"{earlier:,.0f} in the second quarter, {later:,.0f} in the last"
    return Figure(
        f"soak: {name}",
        measured,
        f"within {GROWTH_LIMIT:.0%}, or {SLACK}",
        later - earlier <= max(earlier * GROWTH_LIMIT, SLACK),
    )


def idle_use(cluster: Cluster) -> Figure:
    pids = processes.tree(processes.parent(cluster.jobtracker_pid()))
    before_s = sum(map(processes.cpu_s, pids))
    time.sleep(IDLE_S)
    share = (sum(map(processes.cpu_s, pids)) - before_s) / IDLE_S
    return Figure(
        "soak: idle afterwards", f"{share:.2%} of a core, in {len(pids)} processes", "under 1%", share < 0.01
    )


def soak(settings: Settings) -> list[Figure]:
    per_round = settings.scaled(2000 // ROUNDS)
    total = per_round * ROUNDS
    rng = random.Random(1)
    samples = []
    with (
        local_cluster(settings, CONFIG.format(kept_jobs=total // 8)) as cluster,
        ThreadPoolExecutor(JOBS_AT_ONCE) as pool,
    ):
        for number in range(ROUNDS):
            jobs = [pool.submit(Job(cluster, number * per_round + job).run) for job in range(per_round)]
            rng.choice(jobs[: per_round // 2 + 1]).result()
            if number < ROUNDS // 4 and number % 2 == 0:
                cluster.tell("fault", "kill", "jobtracker")
            else:
                cluster.tell("fault", rng.choice(["kill", "wipe", "corrupt"]), f"shaky-{rng.randrange(2)}")
            for job in jobs:
                job.result()
            samples.append(sample(cluster))
            if number == ROUNDS // 4 - 1:
                pid = cluster.jobtracker_pid()
                before_s = processes.cpu_s(pid)
        job_us = (processes.cpu_s(pid) - before_s) / (total * 3 / 4) * 1e6
        measured = f"all exact; {cluster.losses()} workers lost; the JobTracker took {job_us:.0f} us a job"
        return [
            Figure(f"soak: {total:,} jobs", measured, "some workers lost", cluster.losses() > 0),
            *(levelling(name, [each[name] for each in samples]) for name in samples[0]),
            idle_use(cluster),
        ]
