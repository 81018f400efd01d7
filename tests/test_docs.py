"""The manual holds together: its links lead somewhere, and it leaves out no page, setting or command."""

import re
import tomllib
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
from markdown_it import MarkdownIt

from plugbay_host.cli import app_for
from plugbay_host.settings import Settings

ROOT = Path(__file__).parents[1]
READMES = [ROOT / "README.md", ROOT / "README.zh-CN.md"]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*READMES, ROOT / "CHANGELOG.md", ROOT / "examples" / "README.md", *MANUAL]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = [found[at + 1] for at, token in enumerate(found) if token.type == "heading_open"]
    texts = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def local_links(page):
    """The file and the anchor of each."""
    for part in (part for token in tokens(page) for part in token.children or ()):
        if target := part.attrGet("href") or part.attrGet("src"):
            url = urlsplit(unquote(target))
            if not url.scheme:
                yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def code_in_manual():
    """The text of every code span and code block."""
    parts = (part for page in MANUAL for token in tokens(page) for part in token.children or [token])
    return "\n".join(part.content for part in parts if part.type in ("code_inline", "fence"))


def commands_and_options(group):
    """Each with all its spellings."""
    for name, command in group.commands.items():
        yield [name]
        yield from (each.opts for each in command.params if each.param_type_name == "option")
        if hasattr(command, "commands"):
            yield from commands_and_options(command)


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in local_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("readme", READMES, ids=lambda readme: readme.name)
def test_the_readme_links_to_every_page(readme):
    assert set(PAGES) - {file for file, _ in local_links(readme)} == {readme}


def test_every_setting_is_in_the_manual():
    schema = Settings.model_json_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    assert keys - set(re.findall(r"\w+", code_in_manual())) == set()


def test_every_command_and_option_is_in_the_manual():
    words = set(re.findall(r"[\w-]+", code_in_manual()))
    names = commands_and_options(typer.main.get_command(app_for()))
    assert [spellings for spellings in names if words.isdisjoint(spellings)] == []


def test_the_architecture_page_lists_the_layers_in_order():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    (host,) = (each for each in project["tool"]["importlinter"]["contracts"] if "containers" in each)
    rows = re.findall(r"(?m)^\| (`\..*?) \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    assert [" | ".join(re.findall(r"\w+", row)) for row in rows] == host["layers"]
