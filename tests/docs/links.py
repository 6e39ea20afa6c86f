"""Finds the links between Markdown pages that lead to no file or heading."""

import re
from collections.abc import Iterator
from pathlib import Path

CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def prose_of(page: Path) -> str:
    return CODE.sub("", page.read_text())


def anchors_of(page: Path) -> set[str]:
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in HEADING.findall(prose_of(page))
    }


def broken_links(page: Path) -> Iterator[str]:
    for path, anchor in LINK.findall(prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{page}: the link {path}#{anchor} leads nowhere"
