"""How soon the page of a large job can be used, and how long scheduling stands still while it is open."""

import itertools
import re
import subprocess
from collections.abc import Callable

from cluster import FOLDER, Cluster, local_cluster
from inputs import ROOT
from measure import WORK, BenchError, Settings
from results import Figure
from scale_rows import STAND_INS, running

WATCH = ROOT / "tests" / "web" / "watch.mjs"
USABLE_S = 2
ADDED_PAUSE_MS = 100


def longest_pause_ms(cluster: Cluster, tasks: int, meanwhile: Callable[[int], object]) -> float:
    """Runs an array on the stand-ins, and returns the longest time in which no task of it started."""
    job = int(cluster.tell("submit", "--array", f"1-{tasks}", "--", "true"))
    meanwhile(job)
    cluster.tell("wait", str(job))
    attempts = cluster.tell("job", str(job), "--attempts", "--json")
    starts_s = sorted(map(float, re.findall(r'"started_s": ?([\d.]+)', attempts)))
    return 1000 * max(later - earlier for earlier, later in itertools.pairwise(starts_s))


def run_chain(cluster: Cluster, steps: int) -> int:
    def step(number: int) -> str:
        after = f'"step-{number - 1}"' if number else ""
        return f'[[steps]]\nname = "step-{number}"\ncommand = "true"\nafter = [{after}]\n'

    (WORK / "chain.toml").write_text("".join(map(step, range(steps))))
    return int(cluster.ask("flow", "chain.toml")["id"])


def watch(cluster: Cluster, browser: subprocess.Popen[str], job: int) -> list[float]:
    """The seconds until the page is usable, and until it is whole."""
    assert browser.stdin and browser.stdout
    print(f"{cluster.ask('cluster', 'status')['dashboard_url']}#/jobs/{job}", file=browser.stdin, flush=True)
    if not (times := browser.stdout.readline().split()):
        raise BenchError(f"the browser did not show job {job}; `./dev test` installs what it needs")
    return [float(time) for time in times]


def watched(cluster: Cluster, work: str, job: int | None, tasks: int, unwatched_ms: float) -> Figure:
    """Opens the page of `job`, or else of the array that runs meanwhile."""
    times_s: list[float] = []
    pipe = subprocess.PIPE
    with subprocess.Popen(["node", WATCH], stdin=pipe, stdout=pipe, text=True) as browser:
        assert browser.stdout
        browser.stdout.readline()
        pause_ms = longest_pause_ms(
            cluster, tasks, lambda array: times_s.extend(watch(cluster, browser, job or array))
        )
    usable_s, whole_s = times_s
    measured = (
        f"usable in {usable_s:.1f} s, whole in {whole_s:.1f} s; "
        f"longest pause {pause_ms:.0f} ms, against {unwatched_ms:.0f} ms with no page"
    )
    met = usable_s <= USABLE_S and pause_ms - unwatched_ms <= ADDED_PAUSE_MS
    return Figure(work, measured, f"{USABLE_S} s, and {ADDED_PAUSE_MS} ms more", met)


def dashboard(settings: Settings) -> list[Figure]:
    tasks, steps = settings.scaled(1_000_000), settings.scaled(10_000)
    with local_cluster(settings, "[[workers]]\ncount = 1\n") as cluster:
        chain = run_chain(cluster, steps)
        with running(STAND_INS, FOLDER, "0", "20"):
            unwatched_ms = longest_pause_ms(cluster, tasks, lambda _: None)
            pages = {
                f"{tasks:,} tasks, ended": int(cluster.ask("job", "last")["id"]),
                f"{tasks:,} tasks, running": None,
                f"{steps:,} steps": chain,
            }
            return [watched(cluster, work, job, tasks, unwatched_ms) for work, job in pages.items()]
