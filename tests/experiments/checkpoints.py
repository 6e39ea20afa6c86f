"""Waste, which is lost work and checkpoint time, on two real outage traces; summed over five task lists."""

import csv
from collections import Counter
from math import sqrt

from lab import DAY_S, Lab, print_table
from outages import SEEDS, TARGET_LOAD, replay_flags
from public_data import TRACES

COST_S = 60


def row(lab: Lab, trace: str) -> list[object]:
    workers, days = TRACES[trace].workers, TRACES[trace].days
    outages = sum(
        float(each["down_s"]) < days * DAY_S for each in csv.DictReader(TRACES[trace].as_csv().splitlines())
    )
    young_s = round(sqrt(2 * COST_S * workers * days * DAY_S / outages))
    saving = ["--checkpoint-cost", COST_S]
    rules: dict[str, list[object]] = {
        "none": ["--policy", "fifo"],
        "fixed": ["--policy", "fifo", *saving, "--checkpoint-every", young_s],
        "timed": ["--policy", "trust-acosa", *saving],
    }
    waste_s: Counter[str] = Counter()
    for seed in SEEDS:
        replay = replay_flags(lab, trace, TARGET_LOAD, seed)
        for rule, flags in rules.items():
            (run,) = lab.formic("simulate", *replay, *flags)
            waste_s[rule] += run["lost_work_s"] + run["checkpoint_s"]
    over_fixed, over_none = (waste_s["timed"] / waste_s[rule] for rule in ("fixed", "none"))
    lab.at_most(f"{trace}: waste over that of a fixed interval", over_fixed, 0.85)
    lab.at_most(f"{trace}: waste over that with no checkpoints", over_none, 0.4)
    return [
        trace,
        f"{young_s:,} s",
        *(f"{waste_s[rule] / DAY_S:,.0f}" for rule in rules),
        f"{over_fixed - 1:+.1%}",
        f"{over_none - 1:+.1%}",
    ]


def run(lab: Lab) -> None:
    print_table(
        ["Trace", "Young's interval", "Days wasted: none", "fixed", "timed", "Against fixed", "Against none"],
        (row(lab, trace) for trace in TRACES),
    )
