"""How near the planner comes to the best known plans, and what each of its parts adds."""

from statistics import mean

from lab import Lab, print_table, repeated
from public_data import BEST_KNOWN, MATRICES

VARIANTS = {
    "whole search": [],
    "ants alone": ["anneal=0"],
    "ants alone, no pheromone": ["anneal=0", "alpha=0"],
    "annealing alone": ["ants=0"],
    "ants and annealing, no prices": ["price_steps=0", "shortlist=1024"],
}
TARGETS_PERCENT = {100: 1.0, 1000: 0.5}


def run(lab: Lab) -> None:
    def gap_percent(*flags: object) -> float:
        return mean(
            100 * (float(lab.formic("plan", MATRICES[name].path(), *flags)["makespan"]) / best - 1)
            for name, best in BEST_KNOWN.items()
        )

    rows = []
    for name, options in VARIANTS.items():
        gaps = {ms: gap_percent("--time-ms", ms, *repeated("--option", options)) for ms in TARGETS_PERCENT}
        rows.append([name, *(f"{gap:.2f}%" for gap in gaps.values())])
        if not options:
            for ms, gap in gaps.items():
                lab.at_most(f"the gap in percent after {ms} ms", gap, TARGETS_PERCENT[ms])
    for policy in ("min-min", "max-min"):
        rows.append([f"`{policy}`", *[f"{gap_percent('--policy', policy):.1f}%"] * len(TARGETS_PERCENT)])
    print_table(["Above best known", *(f"{ms} ms" for ms in TARGETS_PERCENT)], rows)
