"""Text as search terms. Chinese and Japanese have no spaces, so their terms are pairs of characters."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_RUN = regex.compile(rf"([{_UNSPACED}]+)|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.VERSION1)
# Nearly every passage and every question has one of these, so they would match anything.
_FILLERS = frozenset(
    regex.findall(
        r"\w+",
        "a an and are at be did do does for how i in is it of on or s the to was what when where which who "
        "why 什么 是什 怎么 为什 哪里 一个 这个 那个",
    )
)


def index_terms(text: str) -> list[str]:
    """With the single characters too, so that a one-character word is found."""
    return [term for run, unspaced in _runs(text) for term in ([*run, *_pairs(run)] if unspaced else [run])]


def query_terms(text: str) -> list[str]:
    terms = dict.fromkeys(
        term for run, unspaced in _runs(text) for term in (unspaced and _pairs(run)) or [run]
    )
    return [term for term in terms if term not in _FILLERS] or list(terms)


def _runs(text: str) -> Iterator[tuple[str, bool]]:
    for match in _RUN.finditer(unicodedata.normalize("NFKC", text).casefold()):
        yield match[0], bool(match[1])


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]
