"""The docs' commands parse, their YAML passes `check`, and their links lead somewhere."""

import re
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.support.pages import PAGES, blocks, commands_in, prose, words_of
from tests.support.syntax import mistakes
from tools.dev.folders import ROOT


def test_commands_parse():
    examples = [(page, command, True) for page in PAGES for command in commands_in(page)]
    mentions = [
        (page, re.sub(r"[][\n]", " ", text), False)
        for page in PAGES
        for text in re.findall(r"`tailrace\s([^`]+)`", prose(page))
    ]
    assert len(examples) > 50 and len(mentions) > 50
    assert not [
        f"{page.name}: tailrace {command}: {mistake}"
        for page, command, is_whole in examples + mentions
        for mistake in mistakes(words_of(command), is_whole=is_whole)
    ]


@pytest.mark.parametrize(
    ("command", "mistake"),
    [
        ("sync a --onec", "there is no --onec"),
        ("snyc", "snyc is not expected"),
        ("views migrate a b", "b is not expected"),
        ("generate a", "--out is required"),
        ("tail --follow", "TOPIC is required"),
        ("tail a --where", "--where needs a value"),
    ],
)
def test_a_mistake_would_be_seen(command, mistake):
    assert mistakes(command.split()) == [mistake]


@pytest.mark.parametrize(
    "text",
    [pytest.param(text, id=page.name) for page in PAGES for text in blocks(page, "yaml") if "apiVersion:" not in text],
)
def test_yaml_is_in_order(tailrace, text):
    """An excerpt is given the source or the sink that it leaves out."""
    example = yaml.safe_load(text)
    file = tailrace.folder / "example.yaml"
    if "pipelines" in example:
        file.write_text(text)
        tailrace.run("generate", str(file), "--out", "generated", "--offline").succeeds()
        return
    if "tables" in example:
        example = {"sinks": {"lake": {"url": "iceberg:lake", **example}}}
    if "sources" not in example:
        named = {name for sink in example.get("sinks", {}).values() for name in listed(sink.get("from", []))}
        sources = {name: {"url": f"postgres://cdc@db.example.com/{name}"} for name in named or ["shop"]}
        text = yaml.safe_dump({"sources": sources, **example})
    file.write_text(text)
    tailrace.run("check", str(file), "--offline").succeeds()


def listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


@cache
def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    found: set[str] = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        plain = re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        found.add(next(each for each in (plain, *(f"{plain}-{n}" for n in range(1, 9))) if each not in found))
    return found


def test_links_resolve():
    broken, linked = [], set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
            elif target != page:
                linked.add(target)
    assert not broken
    assert not [page.name for page in ROOT.glob("docs/*.md") if page not in linked], "no page links to these"
