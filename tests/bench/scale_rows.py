"""One real JobTracker with many workers and tasks: its processor time for each event, and its memory."""

import json
import math
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import inputs
import peers
import processes
from answers import in_any_order
from cluster import FOLDER, Cluster, local_cluster
from measure import ENVIRONMENT, WORK, BenchError, Settings, discard, execute
from results import Figure

STAND_INS = inputs.ROOT / "build" / "tests" / "bin" / "stand_ins"
# Within the usual limit of 1,024 descriptors.
STAND_INS_PER_PROCESS = 200
JOIN_PATIENCE_S = 60
HEARTBEAT_S = 1
# Longer than the silence after which a worker is lost.
HOLD_S = 12
MEMORY_LIMIT_MIB = 1024


@contextmanager
def running(*command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def workers_up(cluster: Cluster) -> int:
    return sum(worker["state"] == "up" for worker in cluster.ask("workers", "--cluster", FOLDER))


def serve_stand_ins(settings: Settings, workers: int, tasks: int) -> Figure:
    cluster = Cluster(settings.formic)
    shutil.rmtree(FOLDER, ignore_errors=True)
    with ExitStack() as stack:
        pid = stack.enter_context(running(settings.formic, "jobtracker")).pid
        workers_up(cluster)  # Waits for the JobTracker.
        crowds = []
        for first in range(0, workers, STAND_INS_PER_PROCESS):
            count = min(STAND_INS_PER_PROCESS, workers - first)
            crowds.append(stack.enter_context(running(STAND_INS, FOLDER, str(first), str(count))))
        deadline = time.monotonic() + JOIN_PATIENCE_S
        while workers_up(cluster) < workers:
            if time.monotonic() > deadline:
                raise BenchError(f"{workers} workers did not join in {JOIN_PATIENCE_S} s")
            time.sleep(0.2)
        joined_cpu_s = processes.cpu_s(pid)
        time.sleep(HOLD_S)
        held_cpu_s, held_mib = processes.cpu_s(pid), processes.peak_mib(pid)
        cluster.tell("submit", "--array", f"1-{tasks}", "--", "true")
        waiter = stack.enter_context(running(settings.formic, "wait", "last"))
        while waiter.poll() is None:
            if any(crowd.poll() is not None for crowd in crowds):
                raise BenchError(f"some of {workers} stand-ins were refused or cut off")
            time.sleep(0.05)
        task_us = (processes.cpu_s(pid) - held_cpu_s) / tasks * 1e6
        peak_mib, losses = processes.peak_mib(pid), cluster.losses()
        job = cluster.ask("job", "last")
    if job["attempts"]["succeeded"] != tasks:
        raise BenchError(f"{tasks} tasks had these attempts: {job['attempts']}")
    heartbeat_us = (held_cpu_s - joined_cpu_s) / (workers * HOLD_S / HEARTBEAT_S) * 1e6
    measured = (
        f"idle {heartbeat_us:.0f} us a heartbeat in {held_mib:.0f} MiB; "
        f"{task_us:.0f} us a task in {peak_mib:.0f} MiB, {job['elapsed_s']:.1f} s; {losses} workers lost"
    )
    met = losses == 0 and peak_mib < MEMORY_LIMIT_MIB
    return Figure(f"{workers:,} stand-ins, {tasks:,} tasks", measured, "no loss, under 1 GiB", met)


def stand_ins(settings: Settings) -> list[Figure]:
    sizes = ((20, 10_000), (200, 100_000), (2_000, 1_000_000))
    return [
        serve_stand_ins(settings, settings.scaled(workers), settings.scaled(tasks))
        for workers, tasks in sizes
    ]


def shuffle_widely(settings: Settings, text: Path, expected: int, workers: int, in_place: bool) -> Figure:
    maps, reducers = 10 * workers, workers
    split_bytes = math.ceil(text.stat().st_size / maps)
    ours = settings.job("wordcount", text, "--split-size", str(split_bytes), "--reducers", str(reducers))
    config = f"cluster.same_host_shortcut = {json.dumps(in_place)}\n[[workers]]\ncount = {workers}\n"
    with local_cluster(settings, config) as cluster:
        pid = cluster.jobtracker_pid()
        before_s = processes.cpu_s(pid)
        seconds = execute(ours)
        task_us = (processes.cpu_s(pid) - before_s) / (maps + reducers) * 1e6
        peak_mib, losses = processes.peak_mib(pid), cluster.losses()
        stages = [stage["done"] for stage in cluster.ask("job", "last")["stages"]]
    if stages != [maps, reducers] or in_any_order(WORK / ours.output) != expected:
        raise BenchError(f"the answer of {workers} workers, from {stages} tasks, differs from DuckDB's")
    discard(ours)
    work = f"{workers} workers, {maps:,} maps, {reducers} reducers, {'in place' if in_place else 'by socket'}"
    measured = (
        f"exact in {seconds:.1f} s; {task_us:.0f} us a task in {peak_mib:.0f} MiB; {losses} workers lost"
    )
    return Figure(work, measured, "exact, no loss", losses == 0)


def real_workers(settings: Settings) -> list[Figure]:
    text = inputs.generated("text", settings.scaled(200))
    duckdb = peers.duckdb_wordcount(text)
    execute(duckdb)
    expected = in_any_order(WORK / duckdb.output)
    return [
        shuffle_widely(settings, text, expected, settings.scaled(workers), in_place)
        for workers, in_place in ((10, True), (100, True), (100, False))
    ]
