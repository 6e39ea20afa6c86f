"""Drives the real binary from tests in Python, which find it by the variable FORMIC."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

PATIENCE_S = 60
Value = TypeVar("Value")
Word = str | int | Path


def skip(reason: str) -> NoReturn:
    """Ends the program with the status that the test's SKIP_RETURN_CODE names."""
    print(f"Skipped: {reason}")
    sys.exit(77)


def wait_until(what: str, look: Callable[[], Value | None]) -> Value:
    """Returns the first true value."""
    deadline = time.monotonic() + PATIENCE_S
    pause_s = 0.02
    while not (value := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.5)
    return value


@dataclass
class Daemon:
    process: subprocess.Popen[bytes]
    log: Path

    def said(self) -> str:
        return self.log.read_text(errors="replace")

    def wait(self) -> int:
        return self.process.wait(PATIENCE_S)

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.process.send_signal(number)
        return self.wait()


class Machine:
    """A user with a home of their own, who works in `folder`. `prefix` goes before every command."""

    def __init__(self, home: Path, folder: Path, prefix: Sequence[str] = ()) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home)}
        self.daemons: list[Daemon] = []
        self._formic = [*prefix, os.environ["FORMIC"]]

    def attempt(self, *words: Word) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self._formic, *map(str, words)],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE_S,
            check=False,
        )

    def run(self, *words: Word, status: int = 0) -> str:
        """Returns stdout, or stderr if `status` is that of a failure."""
        result = self.attempt(*words)
        if result.returncode != status:
            raise AssertionError(f"{words} ended with {result.returncode}, not {status}:\n{result.stderr}")
        return result.stderr if status else result.stdout

    def json(self, *words: Word) -> Any:
        return json.loads(self.run(*words, "--json"))

    def workers(self, state: str = "up") -> dict[str, Any]:
        return {worker["name"]: worker for worker in self.json("workers") if worker["state"] == state}

    def start(self, *words: Word) -> Daemon:
        log = self.folder / f"daemon-{id(self)}-{len(self.daemons)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*self._formic, *map(str, words)],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.daemons.append(Daemon(process, log))
        return self.daemons[-1]

    def close(self) -> None:
        """Ends what `start` started, and the default cluster."""
        for daemon in self.daemons:
            daemon.stop(signal.SIGKILL)
        self.environment.pop("FORMIC_CLUSTER", None)
        self.run("cluster", "down")
