"""Benchmark inputs, made on first use and kept in the data folder."""

import os
import random
import string
import subprocess
from collections.abc import Callable
from pathlib import Path

import generate

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("FORMIC_BENCH_DIR", ROOT / "build" / "bench")).resolve()

WORDS_PER_BLOCK = 100_000


def warmed(path: Path) -> Path:
    subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
    return path


def label(work: str, path: Path) -> str:
    return f"{work}, {path.stat().st_size / 1e6:,.0f} MB"


def cached(name: str, make: Callable[[Path], object]) -> Path:
    path = DATA / name
    if not path.exists():
        draft = path.with_suffix(".draft")
        make(draft)
        draft.rename(path)
    return path


def generated(kind: str, megabytes: int) -> Path:
    return cached(f"{kind}-{megabytes}.txt", lambda path: generate.write(kind, megabytes, path))


def gzipped_text(megabytes: int) -> Path:
    """One member, as the gzip command makes it."""

    def make(path: Path) -> None:
        with path.open("wb") as out:
            subprocess.run(["gzip", "-c", generated("text", megabytes)], stdout=out, check=True)

    return cached(f"text-{megabytes}.txt.gz", make)


def small_files(count: int) -> Path:
    """A folder of files with 1 to 20 short lines each."""

    def make(path: Path) -> None:
        rng = random.Random(1)
        path.mkdir(exist_ok=True)
        for number in range(count):
            lines = (f"{rng.getrandbits(64):x} {number}\n" for _ in range(rng.randint(1, 20)))
            (path / f"{number}.log").write_text("".join(lines))

    return cached(f"small-files-{count}", make)


def cyrillic(megabytes: int) -> Path:
    """The dictionary with each Latin letter replaced by a Cyrillic one, of two bytes."""

    def make(path: Path) -> None:
        letters = "абцдефгхийклмнопярстужвьыз"
        table = str.maketrans(string.ascii_letters, letters + letters.upper())
        text = generated("text", 40).read_bytes().decode().translate(table).encode()
        with path.open("wb") as out:
            for _ in range(max(1, round(megabytes * 1e6 / len(text)))):
                out.write(text)

    return cached(f"cyrillic-{megabytes}.txt", make)


def distinct_words(millions: int) -> Path:
    """Words of eight letters, ten to a line, in no order and with no repeats."""

    def spell(number: int, length: int) -> bytes:
        return bytes(ord("a") + number // 26**place % 26 for place in range(length))

    def make(path: Path) -> None:
        rng = random.Random(1)
        stems = rng.sample(range(26**5), WORDS_PER_BLOCK)
        block = b"".join(
            spell(stem, 5) + (b"# " if (at + 1) % 10 else b"#\n") for at, stem in enumerate(stems)
        )
        alphabet = string.ascii_lowercase.encode()
        with path.open("wb") as out:
            # Each block spells the stems in its own alphabet, and ends them with its own number.
            for number in rng.sample(range(26**3), millions * 1_000_000 // WORDS_PER_BLOCK):
                table = bytes.maketrans(alphabet, bytes(rng.sample(alphabet, len(alphabet))))
                out.write(block.translate(table).replace(b"#", spell(number, 3)))

    return cached(f"distinct-{millions}.txt", make)
