"""Word count on a healthy cluster, under trust-acosa and fifo in turn."""

import shutil
import time
from statistics import median

from lab import Lab, print_table

MEGABYTES = 280
TURNS = 11


def run(lab: Lab) -> None:
    text, output = lab.text(MEGABYTES), lab.scratch / "counts"
    times_s: dict[str, list[float]] = {"fifo": [], "trust-acosa": []}
    for turn in range(TURNS):
        for policy in sorted(times_s, reverse=turn % 2 == 1):
            start_s = time.monotonic()
            lab.formic("run", "wordcount", text, "-o", output, "--policy", policy)
            times_s[policy].append(time.monotonic() - start_s)
            shutil.rmtree(output)
    text.unlink()
    ratio = median(ours / fifo for fifo, ours in zip(*times_s.values(), strict=True))
    print_table(
        ["Input", *(f"`{policy}`" for policy in times_s), "Median ratio"],
        [[f"{MEGABYTES} MB", *(f"{median(row):.2f} s" for row in times_s.values()), f"{ratio:.2f}"]],
    )
    lab.at_most("word count's time over fifo's", ratio, 1.03)
