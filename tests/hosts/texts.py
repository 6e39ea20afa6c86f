"""An input, and what word count and sort must make of it."""

import random
from collections import Counter
from pathlib import Path


class Text:
    def __init__(self, line_count: int) -> None:
        chance = random.Random(line_count)
        self.words = [chance.randbytes(8).hex() for _ in range(line_count // 4)]
        self.lines = [" ".join(chance.choices(self.words, k=3)) + "\n" for _ in range(line_count)]
        counts = Counter(word for line in self.lines for word in line.split())
        self._answers = {
            "sort": sorted(self.lines),
            "wordcount": sorted(f"{word}\t{count}\n" for word, count in counts.items()),
        }

    def write(self, path: Path) -> None:
        path.write_text("".join(self.lines))

    def check(self, job: str, output: Path) -> None:
        lines = [line for part in sorted(output.glob("part-*")) for line in part.read_text().splitlines(True)]
        assert (output / "_SUCCESS").exists(), f"{output} is unfinished"
        assert (lines if job == "sort" else sorted(lines)) == self._answers[job], f"{output} is wrong"
