"""Formic beside its peers. Each row takes the settings and returns its figures."""

import json
from pathlib import Path

import inputs
import peers
from answers import in_any_order, in_order, lines_of, sum_of
from inputs import label, warmed
from measure import CORES, WORK, Contender, Settings, Times, compared, race, take_turns
from results import Figure

GREP_PATTERNS = {
    "a word": "zygote",
    "three words": "Sherlock|Holmes|Watson",
    "classes": "[A-Z][a-z]+ing [a-z]+ly",
}


def count_words(
    settings: Settings, work: str, text: Path, *goals: tuple[Contender, float | None]
) -> list[Figure]:
    return race(work, settings.job("wordcount", warmed(text)), goals, in_any_order, settings.runs)


def wordcount(settings: Settings) -> list[Figure]:
    text = inputs.generated("text", settings.scaled(1000))
    return count_words(
        settings,
        label("word count", text),
        text,
        (peers.duckdb_wordcount(text), 8),
        (peers.spark("wordcount", text), 10),
        (peers.hadoop("wordcount", text), 40),
    )


def distinct(settings: Settings) -> list[Figure]:
    millions = settings.scaled(50)
    text = inputs.distinct_words(millions)
    return count_words(
        settings, f"{millions} million distinct words", text, (peers.duckdb_wordcount(text), 1)
    )


def non_latin(settings: Settings) -> list[Figure]:
    text = inputs.cyrillic(settings.scaled(1000))
    return count_words(settings, label("Cyrillic word count", text), text, (peers.duckdb_wordcount(text), 1))


def tiny(settings: Settings) -> list[Figure]:
    text = WORK / "three-lines.txt"
    text.write_text("ants follow trails\ntrails fade\nants lay new trails\n")
    goals = [(peers.hadoop("wordcount", text), 15), (peers.duckdb_wordcount(text), 0.8)]
    return count_words(settings, "word count, three lines", text, *goals)


def gzipped(settings: Settings) -> list[Figure]:
    megabytes = settings.scaled(1000)
    text = inputs.gzipped_text(megabytes)
    work = label("word count of gzip", inputs.generated("text", megabytes))
    return count_words(settings, work, text, (peers.duckdb_wordcount(text), 3.5))


def grep(settings: Settings) -> list[Figure]:
    text = warmed(inputs.generated("text", settings.scaled(1000)))
    figures, ours_s, theirs_s = [], 0.0, 0.0
    for kind, pattern in GREP_PATTERNS.items():
        contenders = [settings.job("grep", text, "-D", f"pattern={pattern}"), peers.ripgrep(pattern, text)]
        ours, theirs = take_turns(contenders, in_order, settings.runs)
        figures.append(compared(label(f"grep: {kind}", text), ours, theirs, 0.5))
        ours_s, theirs_s = ours_s + ours.median_s, theirs_s + theirs.median_s
    return [*figures, compared("grep: all three", Times("Formic", [ours_s]), Times("ripgrep", [theirs_s]), 1)]


def totals(settings: Settings) -> list[Figure]:
    orders = warmed(inputs.generated("orders", settings.scaled(500)))
    ours = settings.job(settings.built("examples/totals"), orders)
    goals = [(peers.duckdb_totals(orders), 1)]
    return race(label("CSV totals", orders), ours, goals, in_any_order, settings.runs)


def streaming(settings: Settings) -> list[Figure]:
    def answer(out: Path) -> int:
        # Hadoop's form ends each line with a tab. And `tr` prints an empty word if its input starts with a
        # space, so the count of those depends on where the input is cut.
        return sum_of(b" ".join(fields) for line in lines_of(out) if len(fields := line.split()) > 1)

    text = warmed(inputs.generated("text", settings.scaled(200)))
    mapper, reducer = r"tr -s ' ' '\n'", "uniq -c"
    pipeline = peers.shell("pipeline", f'{mapper} <"$1" | sort -S 1G --parallel={CORES} | {reducer}', text)
    flags: list[str | Path] = ["-input", text, "-output", "out", "-mapper", mapper, "-reducer", reducer]
    ours = Contender("Formic", [settings.formic, "streaming", *flags], "out")
    return race(label("streaming word count", text), ours, [(pipeline, 3)], answer, settings.runs)


def small_files(settings: Settings) -> list[Figure]:
    def answer(out: Path) -> tuple[int, ...]:
        rows = [map(int, line.split()) for line in lines_of(out)]
        return tuple(sum(column) for column in zip(*rows, strict=True))

    count = settings.scaled(10_000)
    folder = inputs.small_files(count)
    ours = settings.job("--pack", "--mapper", "cat", "--reducer", "wc", folder)
    pipeline = peers.shell("pipeline", 'cd "$1" && find . -type f -exec cat {} + | sort | wc', folder)
    return race(f"{count:,} small files", ours, [(pipeline, 0.5)], answer, settings.runs)


def tasks_done(out: Path) -> int:
    """A peer prints the number, and Formic its report."""
    report = json.loads(out.read_text())
    return int(report if isinstance(report, int) else report["stages"][0]["done"])


def commands(settings: Settings) -> list[Figure]:
    count = settings.scaled(10_000)
    array = ["--array", f"1-{count}", "--wait", "--json", "--", "/bin/true"]
    ours = Contender("Formic", [settings.formic, "submit", *array], "stdout")
    xargs = peers.shell("xargs", f"seq {count} | xargs -P{CORES} -n1 /bin/true && echo {count}")
    goals = [(xargs, 0.8), (peers.dask(count, "/bin/true"), 2)]
    return race(f"{count:,} short commands", ours, goals, tasks_done, settings.runs)


def empty(settings: Settings) -> list[Figure]:
    """A word count in which each map has one blank line."""
    count = settings.scaled(10_000)
    blank = WORK / "blank.txt"
    blank.write_text("\n" * count)
    job = settings.job("wordcount", blank, "--split-size", "1", "--json")
    ours = peers.shell("Formic", 'rm -rf out; exec "$@"', *job.command)
    goals = [(peers.spark_empty_tasks(count), 10), (peers.dask(count), None)]
    return race(f"{count:,} empty native tasks", ours, goals, tasks_done, settings.runs)
