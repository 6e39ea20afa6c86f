#!/usr/bin/env python3
"""Runs the commands in the README and the manual, and follows their links: run.py FORMIC JOB_PROGRAM [PAGE...]

Each `sh` or `console` block runs in a home of its own, which holds the files that the pages speak of. Every
command must succeed, and a `console` block must print what it shows. A comment on the line before a block
changes that:

    <!-- not run: REASON -->
    <!-- run after: COMMANDS -->

On a page that has the comment `<!-- run in order -->`, the blocks run one after another in one home.
"""

import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from links import broken_links

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_S = 900  # A simulation takes minutes under the sanitizers.
BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|run after): (?P<note>[^\n]+) -->\n)?```(?P<kind>sh|console)\n(?P<body>.*?)^```",
    re.MULTILINE | re.DOTALL,
)
TEXT = "the ant follows the trail\nERROR the trail is gone\n"
FILES = {
    "books/ants.txt": TEXT,
    "data/ants.txt": TEXT,
    "in/ants.txt": TEXT,
    "initial/state": TEXT,
    "song.wav": TEXT,
    "inputs.txt": "data/ants.txt\n",
    "urls.txt": "first\nsecond\n",
    "tasks.csv": "submit_s,duration_s\n0,10\n1,20\n",
    "outages.csv": "worker,down_s,up_s\n0,5,8\n",
    "sales.csv": "customer,cents\nant,5\n",
    "nightly.toml": "[[steps]]\nname = 'only'\ncommand = ['true']\n",
    "lab.toml": """
[queues.grid]
policy = "ant-price"

[[workers]]
count = 2
slots = 4
memory = "64GiB"
labels = ["ssd"]
resources = { gpu = 1 }
""",
}
# The reader's own programs. Those in bin are on PATH, so that nothing real is built or fetched.
FILTERS = ("map.py", "reduce.py")
COMMANDS = ("analyse", "simulate", "sweep", "train.py", "trial", "bin/curl", "bin/flac", "bin/make")


@dataclass(frozen=True)
class Block:
    place: str
    script: str
    output: str | None


def read_blocks(page: Path) -> list[Block]:
    text = page.read_text()
    blocks = []
    for found in BLOCK.finditer(text):
        if found["mark"] == "not run":
            continue
        line_number = text.count("\n", 0, found.start("body")) + 1
        script, output = found["body"], None
        if found["kind"] == "console":
            lines = script.splitlines(keepends=True)
            script = "".join(line[2:] for line in lines if line.startswith("$ "))
            output = "".join(line for line in lines if not line.startswith("$ "))
        if found["mark"]:
            script = f"{{ {found['note']}; }} >&2\n{script}"
        blocks.append(Block(f"{os.path.relpath(page, ROOT)}:{line_number}", script, output))
    return [joined(blocks)] if "<!-- run in order -->" in text else blocks


def joined(blocks: list[Block]) -> Block:
    scripts = (f"{{ {block.script}}} >&2\n" if block.output is None else block.script for block in blocks)
    return Block(blocks[0].place, "".join(scripts), "".join(block.output or "" for block in blocks))


def furnish(home: Path, formic: Path, job: Path) -> None:
    programs = dict.fromkeys(FILTERS, "#!/bin/sh\nexec cat\n") | dict.fromkeys(COMMANDS, "#!/bin/sh\n")
    for name, text in (FILES | programs).items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755 if name in programs else 0o644)
    (home / "logs").mkdir()
    (home / "logs/monday.gz").write_bytes(gzip.compress(TEXT.encode()))
    (home / "bin/formic").symlink_to(formic)
    (home / "my-job").symlink_to(job)
    (home / "build").mkdir()
    (home / "build/examples").symlink_to(job.parent)
    shutil.copytree(ROOT / "examples", home / "examples")
    # Fewer seeds show as well that a command works.
    for scenario in (home / "examples/scenarios").glob("*.toml"):
        scenario.write_text(re.sub(r"(?m)^seeds = \d+", "seeds = 2", scenario.read_text()))
    for script in ("words.py", "sum.py"):
        shutil.copy(ROOT / "examples/streaming" / script, home)


def run(block: Block, home: Path, formic: Path) -> str:
    """Returns what went wrong."""
    environment = {"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}"}
    result = subprocess.run(
        ["timeout", str(PATIENCE_S), "bash", "-euxo", "pipefail", "-c", block.script],
        cwd=home,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    subprocess.run([formic, "cluster", "down"], env=environment, capture_output=True, check=True)
    if result.returncode != 0:
        return f"{block.place}: exit status {result.returncode}\n{result.stderr[-2000:]}\n"
    if block.output not in (None, result.stdout):
        return f"{block.place}: it printed\n{result.stdout}\n"
    return ""


def main() -> int:
    formic, job, *pages = (Path(word).resolve() for word in sys.argv[1:])
    pages = pages or [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]
    blocks = [block for page in pages for block in read_blocks(page)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(6) as pool:
        homes = [Path(tempfile.mkdtemp(dir=folder)) for _ in blocks]
        # All before any runs: a script cannot be started while a forked child still has it open for writing.
        for home in homes:
            furnish(home, formic, job)
        problems = list(filter(None, pool.map(run, blocks, homes, [formic] * len(blocks))))
    print(*problems, f"{len(blocks) - len(problems)} of {len(blocks)} blocks work.", sep="\n")
    links = [link for page in pages for link in broken_links(page)]
    print(*links, sep="\n")
    return int(bool(problems or links) or not blocks)


if __name__ == "__main__":
    sys.exit(main())
