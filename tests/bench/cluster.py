"""A running cluster, in the default state folder of the benchmark's environment."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import ENVIRONMENT, WORK, BenchError, Settings

FOLDER = Path(ENVIRONMENT["XDG_STATE_HOME"]) / "formic" / "default"


@dataclass(frozen=True)
class Cluster:
    formic: Path

    def tell(self, *words: str | Path, status: int = 0) -> str:
        """Runs a command that must end with `status`, and returns what it printed."""
        result = subprocess.run(
            [self.formic, *words], cwd=WORK, env=ENVIRONMENT, capture_output=True, text=True, check=False
        )
        if result.returncode != status:
            command = " ".join(map(str, words))
            raise BenchError(f"formic {command} ended with status {result.returncode}:\n{result.stderr}")
        return result.stdout

    def ask(self, *words: str | Path) -> Any:
        return json.loads(self.tell(*words, "--json"))

    def jobtracker_pid(self) -> int:
        return int(self.ask("cluster", "status")["jobtracker"]["pid"])

    def losses(self) -> int:
        """How often the JobTracker has given a worker up."""
        return sum(log.read_text().count(" is lost: ") for log in (FOLDER / "logs").glob("jobtracker*"))


@contextmanager
def local_cluster(settings: Settings, config: str = "") -> Iterator[Cluster]:
    cluster = Cluster(settings.formic)
    shutil.rmtree(FOLDER, ignore_errors=True)
    (WORK / "cluster.toml").write_text(config)
    cluster.tell("cluster", "up", "--config", "cluster.toml")
    try:
        yield cluster
    finally:
        cluster.tell("cluster", "down")
