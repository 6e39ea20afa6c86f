"""A user with a Formic cluster that has no workers of its own."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from machine import Machine, Word
from private_slurm import jobs_named, wait_until


class Cluster(Machine):
    def __init__(self, home: Path) -> None:
        super().__init__(home, home)
        (home / "bin").mkdir()
        (home / "bin/formic").symlink_to(os.environ["FORMIC"])
        self.environment |= {
            "FORMIC_CLUSTER": str(home / "it's state"),
            "PATH": f"{home}/bin:{os.environ['PATH']}",
            "SLURM_CONF": os.environ["SLURM_CONF"],
        }

    def up(self, listen: str = "127.0.0.1:0") -> None:
        self.run("cluster", "up", "--listen", listen, "--workers", 0)

    def sbatch(self, *words: Word) -> None:
        subprocess.check_call(["sbatch", "--quiet", *map(str, words)], cwd=self.folder, env=self.environment)

    def script(self, name: str, body: str) -> None:
        (self.folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.folder / name).chmod(0o755)

    def wrap(self, program: str, body: str) -> None:
        """Puts a script before one of Slurm's commands, which is `$real` there."""
        self.script(f"bin/{program}", f"real={shutil.which(program)}\n{body}")

    def queue(self) -> Any:
        (queue,) = self.json("alloc", "list")
        return queue

    def slurm_jobs(self) -> list[str]:
        return jobs_named(self.queue()["job_name"])

    def await_pause(self) -> Any:
        wait_until("the queue pauses", lambda: self.queue()["state"] == "paused")
        return self.queue()

    def await_release(self) -> None:
        name = self.queue()["job_name"]
        wait_until("Slurm has none of its jobs", lambda: not jobs_named(name))

    def account(self) -> str:
        """What helps to understand a failure."""
        files = [*self.folder.glob("*/logs/jobtracker.log"), *self.folder.glob("**/*.out")]
        texts = [f"--- {file}\n{file.read_text()[-3000:]}" for file in files]
        return "\n".join([self.attempt("alloc", "list").stdout, *texts])
