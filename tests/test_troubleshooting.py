"""The manual quotes messages that exist, and its links lead to pages and headings that exist."""

import ast
import re

import pytest

from tests.support.running import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
FILLED_IN = r"'?(\{\}|%[a-z])'?"  # What an ellipsis in a quote stands for.


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def texts_in(node):
    """String literals but docstrings, with a mark for each value that an f-string fills in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_quoted_message_is_in_the_source():
    files = [file for package in ("envs", "trainers") for file in (ROOT / package).rglob("*.py")]
    texts = [text for file in files for text in texts_in(ast.parse(file.read_text(encoding="utf-8")))]
    cells = re.findall(r"^\| (?!Message \|)(.+?) \|", prose(ROOT / "docs/troubleshooting.md"), re.M)
    assert cells and [cell for cell in cells if not re.fullmatch(r"`[^`]+`(, `[^`]+`)*", cell)] == []

    def is_said(quote):
        pattern = re.compile(FILLED_IN.join(map(re.escape, quote.split("…"))))
        return any(map(pattern.search, texts))

    assert [quote for cell in cells for quote in re.findall(r"`([^`]+)`", cell) if not is_said(quote)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)) if not resolves(link)] == []
