"""The Python package beside PySpark, Dask and the standard pool. Each program times itself."""

import os
import sys
from pathlib import Path

import inputs
import peers
from growth_rows import MEMORY_LIMIT, SMALL_BUDGET_MIB, last_peak_mib, with_peak
from inputs import label, warmed
from measure import CORES, WORK, BenchError, Contender, Settings, own_seconds, race
from results import Figure

PYTHON = f"python={sys.version_info.major}.{sys.version_info.minor}"


def program(settings: Settings, name: str, script: str, engine: str, *arguments: str | Path) -> Contender:
    """All run on one interpreter."""
    python = peers.fetched("python", "python", PYTHON, "pyspark", "openjdk=21", "distributed", "cloudpickle")
    variables = [
        f"PYTHONPATH={settings.built('python')}",
        f"PYTHONPYCACHEPREFIX={inputs.DATA / 'bytecode'}",
        f"PATH={python.parent}:{os.environ['PATH']}",
    ]
    command = [python, peers.JOBS / script, engine, str(CORES), *arguments]
    return Contender(name, ["env", "-u", "PYTHONDONTWRITEBYTECODE", *variables, *command], "stdout")


def answer(out: Path) -> str:
    return out.read_text().splitlines()[-2]


def beside_pyspark(settings: Settings, work: str, goal: float, *arguments: str | Path) -> list[Figure]:
    ours = program(settings, "Formic", "rdd_jobs.py", "formic", *arguments)
    spark = program(settings, "PySpark", "rdd_jobs.py", "spark", *arguments)
    return race(work, ours, [(spark, goal)], answer, settings.runs, own_seconds)


def rdds(settings: Settings) -> list[Figure]:
    figures = beside_pyspark(settings, "Python: to a first result", 10, "start")
    for job, kind, megabytes, goal in (
        ("wordcount", "text", 200, 4),
        ("sort", "records", 300, 4),
        ("join", "edges", 30, 3),
        ("pagerank", "edges", 30, 2.5),
    ):
        source = warmed(inputs.generated(kind, settings.scaled(megabytes)))
        figures += beside_pyspark(settings, label(f"Python: {job}", source), goal, job, source)
    return figures


def calls(settings: Settings) -> list[Figure]:
    count = settings.scaled(10_000)
    ours, pool, dask = (
        program(settings, name, "calls.py", engine, str(count))
        for name, engine in (("Formic", "formic"), ("ProcessPoolExecutor", "pool"), ("Dask", "dask"))
    )
    return race(f"{count:,} Python calls", ours, [(pool, 0.5), (dask, 5)], answer, settings.runs, own_seconds)


def hot_key(settings: Settings) -> list[Figure]:
    records = inputs.generated("records", settings.scaled(3000))
    seconds = own_seconds(with_peak(program(settings, "Formic", "rdd_jobs.py", "formic", "hot_key", records)))
    letters = records.stat().st_size // 100 * 99
    if answer(WORK / "stdout") != str((letters, letters)):
        raise BenchError("the sizes of the groups or of the join are wrong")
    ratio = last_peak_mib() / SMALL_BUDGET_MIB
    measured = f"{ratio:.2f}x the budget: {last_peak_mib():.0f} MiB, in {seconds:.1f} s"
    return [
        Figure(
            label("Python: a hot key", records), measured, f"at most {MEMORY_LIMIT:g}x", ratio <= MEMORY_LIMIT
        )
    ]
