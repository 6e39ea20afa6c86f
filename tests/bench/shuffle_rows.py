"""Sorts, joins and loops: the work that is mostly shuffle."""

import sys
from pathlib import Path

import inputs
import peers
from answers import in_any_order, in_order, lines_of
from inputs import ROOT, label, warmed
from measure import CORES, Contender, Settings, Times, execute, own_seconds, race, take_turns
from results import Figure

PAGERANK_ITERATIONS = 10


def at_most(work: str, slow: Times, fast: Times, limit: float) -> Figure:
    ratio = slow.median_s / fast.median_s
    return Figure(work, f"{ratio:.2f}x: {slow}, {fast}", f"at most {limit:g}x", ratio <= limit)


def sort(settings: Settings) -> list[Figure]:
    records = warmed(inputs.generated("records", settings.scaled(1000)))
    goals = [
        (peers.duckdb_sort(records), 1.3),
        (peers.shell("GNU sort", f'sort -S 4G --parallel={CORES} "$1"', records), 2),
        (peers.spark("sort", records), None),
        (peers.hadoop("sort", records), 5),
    ]
    return race(label("sort", records), settings.job("sort", records), goals, in_order, settings.runs)


def large_sort(settings: Settings) -> list[Figure]:
    records = inputs.generated("records", settings.scaled(8000))

    def timer(contender: Contender) -> float:
        warmed(records)
        return execute(contender)

    goals = [(peers.duckdb_sort(records), 1.7)]
    figures = race(
        label("sort", records), settings.job("sort", records), goals, in_order, settings.runs, timer
    )
    copy = Contender("a synced copy", ["dd", f"if={records}", "of=copy", "bs=1M", "conv=fsync"], "copy")
    (floor,) = take_turns([copy], lambda out: out.stat().st_size, settings.runs, timer)
    return [*figures, Figure(label("copy", records), str(floor), "", True)]


def fine_sort(settings: Settings) -> list[Figure]:
    records = warmed(inputs.generated("records", settings.scaled(300)))
    maps, reducers = settings.scaled(3000), settings.scaled(300)
    shape = ["--split-size", str(records.stat().st_size // maps), "--reducers", str(reducers)]
    contenders = [
        settings.job("sort", records, *shape, name=f"{maps:,} maps and {reducers} reducers"),
        settings.job("sort", records, name="the default shape"),
    ]
    fine, default = take_turns(contenders, in_order, settings.runs)
    return [at_most(label("finely cut sort", records), fine, default, 4)]


def two_hosts(settings: Settings) -> list[Figure]:
    records = warmed(inputs.generated("records", settings.scaled(1000)))
    variables = [f"FORMIC={settings.formic}", f"PYTHONPATH={ROOT}/tests/harness:{ROOT}/tests/hosts"]
    script = ["env", *variables, sys.executable, str(Path(__file__).with_name("two_hosts.py"))]
    contenders = [
        Contender(name, [*script, count, records, "out"], "out")
        for name, count in (("two hosts", "2"), ("one host", "1"))
    ]
    two, one = take_turns(contenders, in_order, settings.runs, own_seconds)
    return [at_most(label("sort across hosts", records), two, one, 2)]


def join(settings: Settings) -> list[Figure]:
    customers, orders = (
        warmed(inputs.generated(kind, settings.scaled(500))) for kind in ("customers", "orders")
    )
    ours = settings.job(settings.built("tests/bin/countries"), customers, orders)
    goals = [(peers.duckdb_countries(customers, orders), 1)]
    return race(label("CSV join", orders), ours, goals, in_any_order, settings.runs)


def rank_pages(settings: Settings, spark_job: str) -> list[Figure]:
    def answer(out: Path) -> tuple[int, str]:
        """Sums in another order differ in their last digits."""
        weighted = [int(page) % 1009 * float(rank) for page, rank in map(bytes.split, lines_of(out))]
        return len(weighted), f"{sum(weighted):.8g}"

    edges = warmed(inputs.generated("edges", settings.scaled(300)))
    rounds = ["-D", f"iterations={PAGERANK_ITERATIONS}", "-D", "tolerance=0"]
    ours = settings.job(settings.built("examples/pagerank"), edges, *rounds)
    spark = Contender("Spark", peers.spark_submit(spark_job, edges, "out", str(PAGERANK_ITERATIONS)), "out")
    return race(
        label(spark_job.replace("pagerank", "PageRank"), edges), ours, [(spark, 10)], answer, settings.runs
    )


def pagerank(settings: Settings) -> list[Figure]:
    return rank_pages(settings, "pagerank")


def pagerank_rdd(settings: Settings) -> list[Figure]:
    return rank_pages(settings, "pagerank-rdd")
