"""Times Formic and its peers in turn, and checks that they agree."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inputs import DATA
from results import Figure, Ratio

WORK = DATA / f"work-{os.getpid()}"
TEMPORARY = WORK / "tmp"
CORES = len(os.sched_getaffinity(0))
# With no cluster named and an empty state folder, Formic starts a cluster of its own.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "FORMIC_CLUSTER"} | {
    "LC_ALL": "C",
    "TMPDIR": str(TEMPORARY),
    "XDG_STATE_HOME": str(WORK / "state"),
    "XDG_CACHE_HOME": str(WORK / "cache"),
}


class BenchError(Exception):
    """A command failed, or gave a wrong answer."""


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str | Path]
    output: str
    """The file or folder that it writes in the work folder; `stdout` for what it prints."""


@dataclass(frozen=True)
class Settings:
    formic: Path
    scale: float
    runs: int

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    def built(self, name: str) -> Path:
        """Another file of the binary's build folder."""
        return self.formic.parents[1] / name

    def job(self, *arguments: str | Path, name: str = "Formic") -> Contender:
        return Contender(name, [self.formic, "run", *arguments, "-o", "out"], "out")


@dataclass(frozen=True)
class Times:
    name: str
    seconds: Sequence[float]

    @property
    def median_s(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        return f"{self.name} {self.median_s:.3g} s ({min(self.seconds):.3g} to {max(self.seconds):.3g})"


def execute(contender: Contender) -> float:
    """Runs it from a clean start, and returns the seconds that the whole process took."""
    discard(contender)
    shutil.rmtree(TEMPORARY, ignore_errors=True)
    TEMPORARY.mkdir()
    os.sync()  # Nobody pays for writing out what the one before left in the page cache.
    with (WORK / "stdout").open("wb") as stdout:
        start = time.perf_counter()
        result = subprocess.run(
            contender.command,
            cwd=WORK,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            check=False,
        )
        seconds = time.perf_counter() - start
    if result.returncode != 0:
        raise BenchError(f"{contender.name} failed:\n{result.stderr.decode(errors='replace')}")
    return seconds


def own_seconds(contender: Contender) -> float:
    """In place of `execute`, for a program that times itself and prints the seconds last."""
    execute(contender)
    return float((WORK / "stdout").read_text().splitlines()[-1])


def discard(contender: Contender) -> None:
    shutil.rmtree(WORK / contender.output, ignore_errors=True)
    (WORK / contender.output).unlink(missing_ok=True)


def take_turns(
    contenders: Sequence[Contender],
    answer: Callable[[Path], object],
    runs: int,
    timer: Callable[[Contender], float] = execute,
) -> list[Times]:
    """The times of each. Their last answers must agree."""
    seconds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    answers = {}
    for run in range(runs):
        for contender in contenders:
            seconds[contender.name].append(timer(contender))
            if run == runs - 1:
                answers[contender.name] = answer(WORK / contender.output)
            discard(contender)
    if len(set(answers.values())) != 1:
        raise BenchError(f"the answers differ: {answers}")
    return [Times(name, times) for name, times in seconds.items()]


def compared(work: str, formic: Times, peer: Times, goal: float | None) -> Figure:
    """The peer's median time over Formic's, against the goal for that ratio."""
    ratio = peer.median_s / formic.median_s
    target, met = (f"{goal:g}x", ratio >= goal) if goal else ("", True)
    return Figure(work, f"{ratio:.2f}x: {formic}, {peer}", target, met, Ratio(peer.name, ratio, goal))


def race(
    work: str,
    ours: Contender,
    goals: Sequence[tuple[Contender, float | None]],
    answer: Callable[[Path], object],
    runs: int,
    timer: Callable[[Contender], float] = execute,
) -> list[Figure]:
    """One figure for each peer."""
    formic, *peers = take_turns([ours, *(peer for peer, _ in goals)], answer, runs, timer)
    return [compared(work, formic, peer, goal) for peer, (_, goal) in zip(peers, goals, strict=True)]
