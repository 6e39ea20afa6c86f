"""Real Snakemake workflows, on a cluster, through the profile that is shipped.

Each rule starts Snakemake anew, so the tree of sums is small. FORMIC_SNAKEMAKE_WIDTH=7 gives it 50 rules.
"""

import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from machine import PATIENCE_S, Machine, wait_until

PROFILE = Path(__file__).resolve().parents[2] / "packaging/snakemake"
WIDTH = int(os.environ.get("FORMIC_SNAKEMAKE_WIDTH", "3"))
ONE_FAILING = """
[[workers]]
name = "sound"
slots = 2
[[workers]]
name = "failing"
slots = 2
faults = { task_failure = 1.0 }
"""


class Workflows(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name, "my work")
        self.folder.mkdir()
        self.user = Machine(Path(scratch.name, "home"), self.folder)
        self.addCleanup(self.user.close)
        # With CI set, Snakemake looks at its jobs each second, and not each ten.
        self.user.environment.update(
            CI="true", PATH=f"{Path(os.environ['FORMIC']).parent}:{os.environ['PATH']}"
        )

    def up(self, config: str) -> None:
        (self.folder / "cluster.toml").write_text(config)
        self.user.run("cluster", "up", "--config", "cluster.toml")

    def snakemake(self, rules: str, *flags: str) -> subprocess.Popen[bytes]:
        (self.folder / "Snakefile").write_text(rules)
        process = subprocess.Popen(
            [
                "env",
                "--default-signal=INT",
                "snakemake",
                "--profile",
                PROFILE,
                "--scheduler",
                "greedy",
                "--quiet",
                "all",
                *flags,
            ],
            cwd=self.folder,
            env=self.user.environment,
            start_new_session=True,
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def test_a_tree_of_rules_finishes_beside_a_failing_worker(self) -> None:
        self.up(ONE_FAILING)
        leaves = [f"leaf{number}" for number in range(WIDTH * (WIDTH - 1))]
        sums = [f"sum{number}" for number in range(WIDTH)]
        add = "awk '{{ sum += $1 }} END {{ print sum }}' {input} >{output}"
        rules = f"rule total:\n input: {sums}\n output: 'total'\n threads: 2\n resources: mem_mb=500\n"
        rules += f' shell: "{add}; echo $FORMIC_CPUS >cpus"\n'
        for number, name in enumerate(sums):
            rules += f"rule {name}:\n input: {leaves[number::WIDTH]}\n output: '{name}'\n shell: \"{add}\"\n"
        for number, name in enumerate(leaves):
            rules += f"rule {name}:\n output: '{name}'\n shell: 'echo {number} >{{output}}'\n"
        self.assertEqual(self.snakemake(rules).wait(5 * PATIENCE_S), 0)
        self.assertEqual((self.folder / "total").read_text(), f"{sum(range(len(leaves)))}\n")
        self.assertEqual((self.folder / "cpus").read_text(), "2\n")
        jobs = self.user.json("jobs")
        self.assertCountEqual([job["name"] for job in jobs], [*leaves, *sums, "total"])
        self.assertGreater(sum(job["attempts"]["failed"] for job in jobs), 0)

    def test_only_one_of_the_two_retries(self) -> None:
        self.up("[[workers]]\ncount = 2\n")
        rules = "rule fail:\n output: 'never'\n shell: 'echo ran >>runs; false'\n"
        self.assertEqual(self.snakemake(rules, "--retries", "1").wait(PATIENCE_S), 1)
        self.assertEqual((self.folder / "runs").read_text(), "ran\nran\n")

    def test_a_retry_does_not_accept_what_a_killed_attempt_wrote(self) -> None:
        self.up("[[workers]]\ncount = 2\n")
        dies_once = "echo half >{output}; [ $FORMIC_ATTEMPT -gt 1 ] || kill -9 0; echo whole >>{output}"
        rules = "rule all:\n input: 'alone', 'last'\n"
        rules += f"rule alone:\n output: 'alone'\n shell: '{dies_once}'\n"
        rules += f"rule first:\n output: 'first'\n group: 'both'\n shell: '{dies_once}'\n"
        rules += "rule last:\n input: 'first'\n output: 'last'\n group: 'both'\n shell: 'cp first last'\n"
        self.assertEqual(self.snakemake(rules).wait(PATIENCE_S), 0)
        for name in ("alone", "last"):
            self.assertEqual((self.folder / name).read_text(), "half\nwhole\n")

    def test_memory_is_a_limit(self) -> None:
        self.up("[[workers]]\ncount = 1\n")
        rules = "rule large:\n output: 'never'\n resources: mem_mb=10\n shell: 'sleep 600'\n"
        self.assertEqual(self.snakemake(rules, "--retries", "1").wait(PATIENCE_S), 1)
        self.assertIn("memory", self.user.json("job", "last")["error"])

    def test_ctrl_c_leaves_no_job(self) -> None:
        self.up("[[workers]]\ncount = 2\n")
        other = self.user.run("submit", "--", "sleep", "600").strip()
        rules = "rule all:\n input: expand('{n}.out', n=range(4))\n"
        rules += "rule slow:\n output: '{n}.out'\n shell: 'touch began; sleep 600'\n"
        process = self.snakemake(rules)
        wait_until(
            "a rule runs", lambda: (self.folder / "began").exists() and len(self.user.json("jobs")) == 5
        )
        os.killpg(process.pid, signal.SIGINT)
        self.assertNotEqual(process.wait(PATIENCE_S), 0)
        states = {str(job["id"]): job["state"] for job in self.user.json("jobs")}
        self.assertEqual(states.pop(other), "running")
        self.assertEqual(set(states.values()), {"killed"})


if __name__ == "__main__":
    unittest.main()
