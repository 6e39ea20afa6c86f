"""demand-vector's reaction times, kinds of migration and refusals by load, over 20 simulated seeds."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean

from lab import Lab, print_table, repeated

SEEDS = 20
QUEUE = "[simulation]\npolicies = ['demand-vector']\n[queues.default]\npolicy = 'demand-vector'\n"
OPTION = "queues.default.options."
BURSTS = (10, 20, 40, 60, 80, 100)
MEAN_START_S = 4
SERVICE_S = 600
QUEUES = {
    "1 starter, no cap": ["starters=1", "max_waiting=1000", "target_wait_s=0"],
    "4, no cap": ["starters=4", "max_waiting=1000", "target_wait_s=0"],
    "1, capped": ["starters=1"],
    "4, capped (default)": [],
}
MOVE_HEADINGS = ["Kind", "Whole move", "Pause"]
REFUSAL_HEADINGS = ["Load", "Refused without migration", "with", "Migrations"]


def bursts(seed: int) -> str:
    """Requests come one by one at first, from which starts are measured, and then in bursts far apart."""
    draw = random.Random(seed)
    arrivals = [("early", 30.0 * number) for number in range(40)]
    for order, size in enumerate(BURSTS, 1):
        arrivals += [(str(size), 3000 * order + number / 1000) for number in range(size)]
    return "[[workers]]\ncount = 100\nslots = 8\n" + "".join(
        f"[[jobs]]\nname = '{name}'\nat = {at_s}\nduration = {SERVICE_S}\n"
        f"state = {{ start = {draw.expovariate(1 / MEAN_START_S):.6f} }}\n"
        for name, at_s in arrivals
    )


def reaction_rows(lab: Lab) -> Iterator[list[object]]:
    runs: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    for seed in range(SEEDS):
        path = lab.write("bursts.toml", QUEUE + bursts(seed))
        for queue, options in QUEUES.items():
            reactions_s = defaultdict(list)
            _, rows = lab.attempts(path, *repeated("--set", (OPTION + option for option in options)))
            for row in rows:
                running_s = float(row["start_s"]) + float(row["run_s"]) - SERVICE_S
                reactions_s[row["name"]].append(running_s - float(row["submit_s"]))
            for burst, times_s in reactions_s.items():
                runs[queue, burst].append(times_s)

    def cell(queue: str, size: int) -> str:
        seeds = runs[queue, str(size)]
        refused = size - mean(map(len, seeds))
        times = f"{mean(map(mean, seeds)):.0f} s, {mean(map(max, seeds)):.0f} s"
        return f"{times}, {refused:.0f} refused" if refused >= 0.5 else times

    for size in BURSTS:
        yield [size, *(cell(queue, size) for queue in QUEUES)]


def move_rows(lab: Lab, states: Sequence[str], at_s: float, *flags: object) -> Iterator[list[str]]:
    for kind in ("cold", "hot", "clone"):
        moves = []
        for state in states:
            scenario = f"[[workers]]\ncount = 2\n[[jobs]]\nduration = {2 * at_s}\n"
            scenario += f"state = {{ {state}, constant = {str(kind == 'clone').lower()} }}\n"
            scenario += f"[[requests]]\nat = {at_s}\naction = 'migrate'\nkind = '{kind}'\n"
            _, rows = lab.attempts(lab.write("move.toml", QUEUE + scenario), *flags)
            moves += [row for row in rows if row["moved"] == kind]
        lab.at_most(f"{kind} moves that did not happen", len(states) - len(moves), 0)
        if moves:
            yield [
                kind,
                *(f"{mean(float(row[key]) for row in moves):.3f} s" for key in ("move_s", "pause_s")),
            ]


def refusal_rows(
    lab: Lab, loads: Sequence[float], workers: int, duration_s: float, span_s: float, *flags: object
) -> Iterator[list[object]]:
    """Movable requests that will not wait, for 1, 2 or 4 of a worker's 4 slots. Each size is a third of the load."""
    for load in loads:
        scenario = f"[[workers]]\ncount = {workers}\nslots = 4\n"
        requests = 0
        for cpus in (1, 2, 4):
            every_s = 3 * cpus * duration_s / (load * 4 * workers)
            count = max(1, round(span_s / every_s))
            requests += count
            scenario += f"[[jobs]]\ncpus = {cpus}\nduration = {duration_s}\nspread = 0.9\nno_queue = true\n"
            scenario += f"every = {every_s}\npoisson = true\nrepeat = {count}\n"
            scenario += "state = { size = '1MiB' }\nuse = { cores = 0.01 }\n"
        path = lab.write("requests.toml", QUEUE + scenario)
        off, on = lab.formic("simulate", path, "--sweep", OPTION + "migrate=0,1", *flags)
        shares = [f"{result['refused_jobs'] / requests:.1%}" for result in (off, on)]
        yield [load, *shares, f"{on['migrations']:.1f} in {requests} requests"]


def run(lab: Lab) -> None:
    print("Each cell is the mean and the longest time from a request to its process running.\n")
    print_table(["Requests", *QUEUES], reaction_rows(lab))
    draw = random.Random(1)
    states = [
        f"size = '{draw.randint(1000, 8000)}MB', churn = {draw.uniform(0.02, 0.2):.3f}, stop = 1"
        for _ in range(SEEDS)
    ]
    print_table(MOVE_HEADINGS, move_rows(lab, states, 100))
    print_table(
        REFUSAL_HEADINGS, refusal_rows(lab, (0.1, 0.3, 0.5, 0.7, 0.9, 1.2, 2), 8, 60, 1800, "--seeds", SEEDS)
    )
