"""What can be told of the console without a browser."""

import re

import pytest

from plugbay_host.web.console_files import FOLDER
from plugbay_host.web.markdown import MAX_DEPTH, Element, elements_of


def test_every_text_has_its_chinese_with_the_same_blanks():
    sources = "".join(path.read_text(encoding="utf-8") for path in FOLDER.rglob("*.js"))
    table = (FOLDER / "core" / "zh.js").read_text(encoding="utf-8")
    chinese = dict(re.findall(r'"([^"]+)":\s+"([^"]+)",', table))

    assert set(re.findall(r'\bt\(\s*"([^"]+)"', sources)) == set(chinese)
    for english, translated in chinese.items():
        assert sorted(re.findall(r"{\w+}", english)) == sorted(re.findall(r"{\w+}", translated))


@pytest.mark.parametrize(
    ("text", "inside"),
    [
        ("[a](https://example.com/)", [Element("a", ["a"], "https://example.com/")]),
        ("![a](https://example.com/a.png)", [Element("a", ["a"], "https://example.com/a.png")]),
        ("[a](//example.com/)", [Element("span", ["a"])]),
        ("[a](mailto:a@example.com)", [Element("span", ["a"])]),
        ("![a](data:image/png;base64,AAAA)", [Element("span", ["a"])]),
        ('<div onclick="x()"><b>a &amp; b</b></div>', ["a & b"]),
        ("`<b>`", [Element("code", ["<b>"])]),
    ],
)
def test_markdown_keeps_only_text_and_web_links(text, inside):
    assert elements_of(text) == [Element("p", inside)]


def test_markdown_nests_only_so_deep():
    def depth(nodes):
        return max((1 + depth(node.children) for node in nodes if isinstance(node, Element)), default=0)

    assert depth(elements_of("*" * 5000 + "a" + "*" * 5000)) <= MAX_DEPTH + 1
