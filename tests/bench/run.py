#!/usr/bin/env python3
"""Measures Formic beside its peers, and at scale; docs/performance.md has the method.

Exits 1 if a command fails, the answers differ or a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import blocked_row
import chart
import dashboard_row
import growth_rows
import listing_row
import python_rows
import results
import scale_rows
import shuffle_rows
import soak_row
import speed_rows
from inputs import DATA, ROOT
from measure import CORES, TEMPORARY, WORK, BenchError, Settings

ROWS: dict[str, Callable[[Settings], list[results.Figure]]] = {
    "wordcount": speed_rows.wordcount,
    "distinct": speed_rows.distinct,
    "non-latin": speed_rows.non_latin,
    "gzip": speed_rows.gzipped,
    "grep": speed_rows.grep,
    "sort": shuffle_rows.sort,
    "large-sort": shuffle_rows.large_sort,
    "fine-sort": shuffle_rows.fine_sort,
    "two-hosts": shuffle_rows.two_hosts,
    "totals": speed_rows.totals,
    "join": shuffle_rows.join,
    "pagerank": shuffle_rows.pagerank,
    "pagerank-rdd": shuffle_rows.pagerank_rdd,
    "streaming": speed_rows.streaming,
    "small-files": speed_rows.small_files,
    "tiny": speed_rows.tiny,
    "commands": speed_rows.commands,
    "empty": speed_rows.empty,
    "rdds": python_rows.rdds,
    "calls": python_rows.calls,
    "hot-key": python_rows.hot_key,
    "tenfold-wordcount": growth_rows.tenfold_wordcount,
    "tenfold-sort": growth_rows.tenfold_sort,
    "two-workers": growth_rows.two_workers,
    "one-kill": growth_rows.one_kill,
    "memory": growth_rows.memory,
    "listings": listing_row.listings,
    "dashboard": dashboard_row.dashboard,
    "stand-ins": scale_rows.stand_ins,
    "blocked": blocked_row.blocked,
    "real-workers": scale_rows.real_workers,
    "soak": soak_row.soak,
}


def keep(row: str, figures: list[results.Figure], scale: float) -> None:
    """Replaces the row among the earlier results of this scale, and draws them all."""
    path = DATA / f"results-{scale:g}.json"
    kept = results.load(path) | {row: figures}
    results.save(kept, path)
    if picture := chart.draw(figure for name in ROWS for figure in kept.get(name, [])):
        (DATA / f"results-{scale:g}.svg").write_text(picture)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size")
    parser.add_argument("--runs", type=int, default=3, help="of each program, whose median counts")
    parser.add_argument("--formic", type=Path, default=ROOT / "build" / "bin" / "formic")
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above 0")

    settings = Settings(arguments.formic.resolve(), arguments.scale, arguments.runs)
    print(f"{CORES} cores, median of {settings.runs}, data and results in {DATA}", file=sys.stderr)
    all_met = True
    TEMPORARY.mkdir(parents=True, exist_ok=True)
    try:
        for row in arguments.rows or ROWS:
            figures = ROWS[row](settings)
            keep(row, figures, settings.scale)
            for figure in figures:
                verdict = (
                    f"; target {figure.target}: {'met' if figure.met else 'MISSED'}" if figure.target else ""
                )
                print(f"{figure.work:<36} {figure.measured}{verdict}", flush=True)
                all_met &= figure.met
    except (BenchError, subprocess.CalledProcessError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    finally:
        shutil.rmtree(WORK)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
