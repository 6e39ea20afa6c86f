"""The figures of each row, kept in a file so that rows can be measured one at a time."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Ratio:
    """A peer's time over Formic's."""

    peer: str
    value: float
    goal: float | None


@dataclass(frozen=True)
class Figure:
    work: str
    measured: str
    target: str
    met: bool
    ratio: Ratio | None = None


Results = dict[str, list[Figure]]


def load(path: Path) -> Results:
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {
        row: [
            Figure(**fields | {"ratio": fields["ratio"] and Ratio(**fields["ratio"])}) for fields in figures
        ]
        for row, figures in stored.items()
    }


def save(results: Results, path: Path) -> None:
    path.write_text(json.dumps(results, default=asdict, indent=1) + "\n")
