"""The memory of the commands that list a large job."""

import json
from collections.abc import Callable
from pathlib import Path

from answers import lines_of
from cluster import FOLDER, local_cluster
from growth_rows import last_peak_mib, with_peak
from measure import WORK, BenchError, Contender, Settings, execute
from results import Figure
from scale_rows import STAND_INS, running

LIMIT_MIB = 64


def listed(settings: Settings, work: str, words: list[str], is_whole: Callable[[Path], bool]) -> Figure:
    seconds = execute(with_peak(Contender("Formic", [settings.formic, *words], "stdout")))
    if not is_whole(WORK / "stdout"):
        raise BenchError(f"formic {' '.join(words)} printed too little or too much")
    measured = f"{last_peak_mib():.0f} MiB, in {seconds:.1f} s"
    return Figure(
        f"{' '.join(words)}: {work}", measured, f"under {LIMIT_MIB} MiB", last_peak_mib() < LIMIT_MIB
    )


def listings(settings: Settings) -> list[Figure]:
    tasks, printed_bytes = settings.scaled(1_000_000), settings.scaled(500_000_000)

    def has_lines(count: int) -> Callable[[Path], bool]:
        return lambda out: sum(1 for _ in lines_of(out)) == count

    def has_text(out: Path) -> bool:
        return sum(len(attempt["stdout"]) for attempt in json.loads(out.read_bytes())) == printed_bytes

    with local_cluster(settings, "[[workers]]\ncount = 1\n") as cluster:
        cluster.tell("submit", "--", "sh", "-c", f"yes 'a line of output' | head -c {printed_bytes}; true")
        cluster.tell("wait", "last")
        logs = listed(settings, f"{printed_bytes / 1e6:,.0f} MB", ["logs", "last", "--json"], has_text)
        with running(STAND_INS, FOLDER, "0", "20"):
            cluster.tell("submit", "--array", f"1-{tasks}", "--", "true")
            cluster.tell("wait", "last")
        forms: list[tuple[list[str], int]] = [
            ([], tasks + 1),
            (["--csv"], tasks + 1),
            (["--json"], tasks + 2),
        ]
        return [logs] + [
            listed(settings, f"{tasks:,} tasks", ["tasks", "last", *flags], has_lines(lines))
            for flags, lines in forms
        ]
