"""The manual's links lead somewhere, and the commands and options that it shows exist."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token
from support import REPOSITORY

from goldendb.cli import main

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A command starts a line, or follows a prompt, a YAML key or `&&`. Elsewhere, "goldendb" is a word of prose.
COMMAND = re.compile(r"(?:^|\$ |: |&& )\s*goldendb ([a-z]+\b(?!:).*?)(?= -- | [#|>]| &&|$)", re.M)
QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
OPTION = re.compile(r"(?<=[\s\[])(--[\w-]+|-[A-Za-z])")


def tokens(page: Path) -> Iterator[Token]:
    for block in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield block
        yield from block.children or ()


@cache
def anchors(page: Path) -> set[str]:
    """The ids that GitHub gives to the page's headings."""
    titles = (
        "".join(part.content for part in title.children)
        for opening, title in pairwise(tokens(page))
        if opening.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page: Path) -> Iterator[str]:
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if not link or (parts := urlsplit(link)).scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and parts.fragment not in anchors(target)):
            yield link


def unknown_usages(page: Path) -> Iterator[str]:
    context = click.Context(main, **main.context_settings)
    for token in tokens(page):
        if token.type not in ("code_inline", "fence"):
            continue
        # An indented line that starts with an option continues the command above it.
        code = re.sub(r"\s*\\?\n\s+(?=--\w)", " ", token.content)
        for line in COMMAND.findall(code):
            name = line.split()[0]
            if not (command := main.get_command(context, name)):
                yield f"goldendb {name}"
                continue
            known = {flag for each in command.get_params(context) for flag in each.opts + each.secondary_opts}
            shown = OPTION.findall(QUOTED.sub("", line))
            yield from (f"goldendb {name} {flag}" for flag in shown if flag not in known)


@every_page
def test_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


@every_page
def test_commands_and_options_exist(page):
    assert list(unknown_usages(page)) == []


def test_planted_mistakes_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `run` command\n\n"
        "[a](#the-run-command) [b](#gone) ![c](gone.png) `goldendb rnu` `goldendb diff [--gone [FILE]]`\n\n"
        "```sh\n$ goldendb run . -k 'a -b' --no-strict\n    --lost && goldendb log -z  # --prose\n```\n"
    )
    assert list(broken_links(page)) == ["#gone", "gone.png"]
    assert list(unknown_usages(page)) == [
        "goldendb rnu",
        "goldendb diff --gone",
        "goldendb run --lost",
        "goldendb log -z",
    ]
