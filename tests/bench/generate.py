#!/usr/bin/env python3
"""Writes a benchmark's input, the same for the same arguments."""

import argparse
import gzip
import random
import string
from collections.abc import Callable, Iterator
from pathlib import Path

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
RECORD_BYTES, KEY_BYTES = 100, 10
ORDERS_PER_MB, CUSTOMERS_PER_MB, PAGES_PER_MB = 20_000, 2_000, 8_000
LINKS_PER_PAGE, COUNTRIES = 10, 200


def text(megabytes: int, _rng: random.Random) -> Iterator[bytes]:
    """copies of the GCIDE dictionary, 40 MB each, from Debian's dict-gcide, with only its ASCII bytes"""
    copy = gzip.decompress(DICTIONARY.read_bytes()).decode("ascii", errors="ignore").encode() + b"\n"
    for _ in range(max(1, round(megabytes * 1e6 / len(copy)))):
        yield copy


def records(megabytes: int, rng: random.Random) -> Iterator[bytes]:
    """lines of 100 bytes: a random key of 10, a tab and a random value"""
    digits = (string.ascii_letters + string.digits + "+/").encode() * 4
    lines = 1_000_000 // RECORD_BYTES
    for _ in range(megabytes):
        block = bytearray(rng.randbytes(lines * RECORD_BYTES).translate(digits))
        block[KEY_BYTES::RECORD_BYTES] = b"\t" * lines
        block[RECORD_BYTES - 1 :: RECORD_BYTES] = b"\n" * lines
        yield bytes(block)


def edges(megabytes: int, rng: random.Random) -> Iterator[bytes]:
    """links `FROM<TAB>TO` between numbered pages, ten a page on average; low numbers get far more"""
    pages, draw = megabytes * PAGES_PER_MB, rng.random
    for _ in range(megabytes):
        links = range(PAGES_PER_MB * LINKS_PER_PAGE)
        yield b"".join([b"%d\t%d\n" % (draw() * pages, draw() ** 3 * pages) for _ in links])


def orders(megabytes: int, rng: random.Random) -> Iterator[bytes]:
    """CSV with Windows line ends; one note in 50 is quoted, and holds commas, quotes and a line break"""
    plain, quoted = b"leave it with the concierge.", b'"fragile, ""this way up""\nfloors 4,5,6, back"'
    buyers, draw = megabytes * CUSTOMERS_PER_MB, rng.random
    yield b"id,customer,cents,note\r\n"
    for first in range(0, megabytes * ORDERS_PER_MB, ORDERS_PER_MB):
        yield b"".join(
            b"%d,%d,%d,%s\r\n" % (order, draw() * buyers, draw() * 100_000, plain if order % 50 else quoted)
            for order in range(first, first + ORDERS_PER_MB)
        )


def customers(megabytes: int, rng: random.Random) -> Iterator[bytes]:
    """CSV of the customers in that many megabytes of orders, each with one of 200 countries"""
    yield b"id,name,country\r\n"
    for number in range(megabytes * CUSTOMERS_PER_MB):
        yield b'%d,"Family%d, First",K%03d\r\n' % (number, number, rng.randrange(COUNTRIES))


KINDS: dict[str, Callable[[int, random.Random], Iterator[bytes]]] = {
    kind.__name__: kind for kind in (text, records, edges, orders, customers)
}


def write(kind: str, megabytes: int, path: Path) -> None:
    with path.open("wb") as out:
        out.writelines(KINDS[kind](megabytes, random.Random(kind)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"  {name:10} {kind.__doc__}" for name, kind in KINDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("megabytes", type=int)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    write(arguments.kind, arguments.megabytes, arguments.file)


if __name__ == "__main__":
    main()
