"""Checksums of outputs, by which the programs' answers are compared."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path


def files_of(path: Path) -> list[Path]:
    return sorted(path.glob("part-*")) if path.is_dir() else [path]


def lines_of(path: Path) -> Iterator[bytes]:
    for file in files_of(path):
        with file.open("rb", buffering=1 << 20) as stream:
            yield from stream


def sum_of(lines: Iterable[bytes]) -> int:
    """It does not depend on their order."""
    return sum(map(zlib.crc32, lines))


def in_any_order(path: Path) -> int:
    return sum_of(lines_of(path))


def in_order(path: Path) -> str:
    digest = hashlib.sha256()
    for file in files_of(path):
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
