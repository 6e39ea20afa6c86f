"""Small jobs of every kind, each of which checks its own answer."""

import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from answers import lines_of
from cluster import Cluster
from measure import WORK, BenchError

# Injected faults must not fail a job.
PATIENT = ("--max-attempts", "0")


class Job:
    def __init__(self, cluster: Cluster, number: int) -> None:
        self.cluster = cluster
        self.number = number
        self.rng = random.Random(number)
        self.lines = [
            " ".join(f"w{self.rng.randrange(300)}" for _ in range(8)) for _ in range(self.rng.randint(1, 400))
        ]

    def run(self) -> None:
        kinds: list[Callable[[], None]] = [
            *(self.count_words, self.sort, self.grep, self.stream),
            *(self.print_indexes, self.keep_state, self.fail, self.get_killed),
        ]
        kinds[self.number % len(kinds)]()

    def expect(self, got: object, wanted: object) -> None:
        if got != wanted:
            raise BenchError(f"job {self.number} of the soak gave {got!r:.300}, and not {wanted!r:.300}")

    def map_reduce(self, *arguments: str) -> list[str]:
        source, out = WORK / f"in-{self.number}", WORK / f"out-{self.number}"
        source.write_text("".join(f"{line}\n" for line in self.lines))
        self.cluster.tell("run", *arguments, source, "-o", out, "--split-size", "4KiB", *PATIENT)
        return self.take_output(source, out)

    @staticmethod
    def take_output(source: Path, out: Path) -> list[str]:
        lines = [line.decode().rstrip("\n") for line in lines_of(out)]
        source.unlink()
        shutil.rmtree(out)
        return lines

    def reducers(self) -> tuple[str, str]:
        return "--reducers", str(self.rng.randint(1, 3))

    def expect_counts(self, pairs: Iterable[list[str]]) -> None:
        counts = Counter(word for line in self.lines for word in line.split())
        self.expect(sorted(pairs), sorted([word, str(count)] for word, count in counts.items()))

    def count_words(self) -> None:
        self.expect_counts(line.split() for line in self.map_reduce("wordcount", *self.reducers()))

    def sort(self) -> None:
        self.expect(self.map_reduce("sort", *self.reducers()), sorted(self.lines))

    def grep(self) -> None:
        self.expect(
            self.map_reduce("grep", "-D", "pattern=w7"), [line for line in self.lines if "w7" in line]
        )

    def stream(self) -> None:
        lines = self.map_reduce("--mapper", r"tr ' ' '\n'", "--reducer", "uniq -c", *self.reducers())
        self.expect_counts(line.split()[::-1] for line in lines)

    def shell(self, script: str, *flags: str, status: int = 0) -> str:
        return self.cluster.tell("submit", *flags, "--", "sh", "-c", script, status=status)

    def print_indexes(self) -> None:
        count = self.rng.randint(1, 12)
        script = 'touch "$FORMIC_CHECKPOINT_DIR/left"; echo $FORMIC_TASK_INDEX'
        printed = self.shell(script, "--array", f"1-{count}", "--wait", *PATIENT)
        self.expect(printed.split(), [str(index + 1) for index in range(count)])

    def keep_state(self) -> None:
        kept = WORK / f"kept-{self.number}"
        script = f'echo {self.number} >"$FORMIC_STATE_DIR/number"'
        self.shell(script, "--movable", "--keep-state", str(kept), "--wait", *PATIENT)
        self.expect((kept / "number").read_text(), f"{self.number}\n")
        shutil.rmtree(kept)

    def fail(self) -> None:
        self.expect(self.shell("echo tried; exit 3", "--wait", status=1), "tried\n")

    def get_killed(self) -> None:
        job = self.shell("sleep 600", *PATIENT).strip()
        self.cluster.tell("kill", job)
        self.cluster.tell("wait", job, status=1)
        self.expect(self.cluster.ask("job", job)["state"], "killed")
