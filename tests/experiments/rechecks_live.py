"""What rechecks add to a word count of 200 tasks, on two healthy hosts with a history."""

import shutil
import time
from statistics import fmean, median

from lab import Lab, print_table

MEGABYTES = 400
MAPS = 200
TURNS = 21
CONFIG = "".join(f'[[workers]]\nname = "{name}"\nhost = "{name}"\n' for name in ("left", "right"))


def run(lab: Lab) -> None:
    text, output, cluster = lab.text(MEGABYTES), lab.scratch / "counts", lab.scratch / "two-hosts"
    flags = ["-o", output, "--cluster", cluster, "--split-size", text.stat().st_size // MAPS + 1]
    times_s: dict[str, list[float]] = {"off": [], "trust": []}
    rechecks = []
    lab.formic("cluster", "up", "--cluster", cluster, "--config", lab.write("hosts.toml", CONFIG))
    try:
        for turn in range(-1, TURNS):  # The first makes the history.
            for verify in sorted(times_s, reverse=turn % 2 == 1):
                start_s = time.monotonic()
                job = lab.formic("run", "wordcount", text, *flags, "--verify", verify)
                times_s[verify] += [time.monotonic() - start_s] if turn >= 0 else []
                rechecks += [job["rechecks"]] if turn >= 0 and verify == "trust" else []
                shutil.rmtree(output)
    finally:
        lab.formic("cluster", "down", "--cluster", cluster)
    text.unlink()
    ratio = median(ours / off for off, ours in zip(*times_s.values(), strict=True))
    print_table(
        ["Input", "`off`", "`trust`", "Rechecks", "Median ratio"],
        [
            [
                f"{MEGABYTES} MB",
                *(f"{median(row):.2f} s" for row in times_s.values()),
                f"{fmean(rechecks):.1f}",
                f"{ratio:.3f}",
            ]
        ],
    )
    lab.at_most("word count's time over that with no rechecks", ratio, 1.08)
