"""What every experiment needs: the binary, scratch space, tables and targets."""

import csv
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("FORMIC_BIN", ROOT / "build/bin/formic"))
SCENARIOS = ROOT / "examples" / "scenarios"
DAY_S = 86_400


class LabError(Exception):
    """An experiment cannot go on."""


@dataclass
class Result:
    """One policy's means over the seeds, from `formic simulate`."""

    policy: str
    sweep: dict[str, str]
    makespan_s: float
    response_s: float
    lost_work_s: float
    attempts: dict[str, float]


class Lab:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.missed: list[str] = []

    def write(self, name: str, text: str) -> Path:
        path = self.scratch / name
        path.write_text(text)
        return path

    def text(self, megabytes: int) -> Path:
        """A word count's input. Its size is a multiple of 40 MB."""
        path = self.scratch / "text.txt"
        self.output(sys.executable, ROOT / "tests/bench/generate.py", "text", megabytes, path)
        return path

    def output(self, *command: object) -> str:
        words = [str(word) for word in command]
        try:
            done = subprocess.run(words, capture_output=True, text=True, check=False)
        except OSError as error:
            raise LabError(f"cannot run {words[0]}: {error.strerror}") from error
        if done.returncode != 0:
            raise LabError(f"{' '.join(words)} failed: {done.stderr.strip()}")
        return done.stdout

    def formic(self, *words: object, command: Sequence[str] = ()) -> Any:
        """What a verb prints with --json. `command` is what to submit."""
        return json.loads(self.output(BINARY, *words, "--json", *(["--", *command] if command else [])))

    def simulate(self, *words: object) -> list[Result]:
        return [
            Result(
                r["policy"],
                r["sweep"],
                r["makespan_s"],
                r["mean_response_s"],
                r["lost_work_s"],
                r["attempts"],
            )
            for r in self.formic("simulate", *words)
        ]

    def attempts(self, *words: object) -> tuple[Any, Iterator[dict[str, str]]]:
        """What `formic simulate` prints, and its row for each attempt that succeeded."""
        path = self.scratch / f"attempts-{threading.get_ident()}.csv"
        results = self.formic("simulate", *words, "--attempts", path)
        return results, (
            row for row in csv.DictReader(path.read_text().splitlines()) if row["state"] == "succeeded"
        )

    def at_most(self, what: str, figure: float, target: float) -> None:
        if not figure <= target:
            self.missed.append(f"{what} is {figure:.4g}, above {target:g}")


def repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def with_interval(samples: Sequence[float], form: str) -> str:
    """The mean of five samples, and its 95% confidence interval by Student's t."""
    assert len(samples) == 5
    return f"{fmean(samples):{form}} ± {2.776 * stdev(samples) / sqrt(5):{form.lstrip('+')}}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is known."""
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
