"""A stranger's Markdown as a tree of harmless elements, from which the console builds nodes."""

import re
from dataclasses import dataclass
from html import unescape
from typing import Annotated, Final

from anyio.to_thread import run_sync
from fastapi import APIRouter, Body
lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from plugbay_host.web.responses import Json

router = APIRouter(tags=["overview"])

MAX_CHARACTERS: Final = 200_000
MAX_DEPTH: Final = 40

_MARKUP: Final = re.compile(r"<!--[^<>]*-->|</?[A-Za-z][^<>]*>")


@dataclass(frozen=True, slots=True)
class Element:
    tag: str
    children: list[Element | str]
    # Only of `a`, and always http(s).
    href: str | None = None


@router.post("/markdown", response_model=list[Element | str])
async def parse_markdown(text: Annotated[str, Body(embed=True, max_length=MAX_CHARACTERS)]) -> Json:
    """Of raw HTML only the text is left. A picture becomes a link to it."""
    return Json(await run_sync(elements_of, text))


def elements_of(text: str) -> list[Element | str]:
    return _tree(MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text))


def _tree(tokens: list[Token]) -> list[Element | str]:
    open_lists: list[list[Element | str]] = [[]]
    for token in tokens:
        siblings = open_lists[-1]
        if token.nesting < 0:
            open_lists.pop()
        elif token.nesting == 0:
            siblings.extend(_leaves(token))
        elif token.hidden or len(open_lists) > MAX_DEPTH:
            open_lists.append(siblings)
        else:
            open_lists.append([])
            siblings.append(_element(token, open_lists[-1]))
    return open_lists[0]


def _element(token: Token, children: list[Element | str]) -> Element:
    if token.tag not in ("a", "img"):
        return Element(token.tag, children)
    url = str(token.attrs.get("href") or token.attrs.get("src"))
    is_web = url.lower().startswith(("http://", "https://"))
    return Element("a", children, url) if is_web else Element("span", children)


def _leaves(token: Token) -> list[Element | str]:
    match token.type:
        case "inline":
            return _tree(token.children or [])
        case "image":
            return [_element(token, [token.content])] if token.content else []
        case "fence" | "code_block":
            return [Element("pre", [token.content])]
        case "code_inline":
            return [Element("code", [token.content])]
        case "hardbreak" | "hr":
            return [Element(token.tag, [])]
        case "softbreak":
            return ["\n"]
        case "html_block":
            words = unescape(_MARKUP.sub("", token.content)).strip()
            return [Element("p", [words])] if words else []
        case "html_inline":
            return [" "]
        case _:
            return [token.content]
