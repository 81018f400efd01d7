"""Keeps the secrets of a plugin's config out of its log and its errors, which often quote a URL."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Final
from urllib.parse import quote, quote_plus, unquote

from plugbay_host.plugins.config_secrets import KeyPath, Secrets, leaves, tokens_in
from plugbay_sdk.errors import CallFailed

# A shorter one would blank counts and line numbers.
MIN_LENGTH: Final = 4
MAX_FORMS: Final = 500
_MAX_VALUES: Final = 5000
# A shorter one is blanked only where it stands alone, and not within another word.
_UNMISTAKABLE: Final = 8
# A shorter path, such as `/api/webhook`, is no secret by itself.
_MIN_SECRET_PATH: Final = 16
# `cookie_file` says where a secret is, and an error about it should name the file.
_ABOUT_A_SECRET: Final = re.compile(r"(file|path|dir|env|name|type|mode|header)$", re.IGNORECASE)
# Under another name a short word is rather a choice, as in `sort_key = "time"` or `auth = "none"`.
_MAY_BE_A_WORD: Final = re.compile(r"pass|pwd|secret|token|(api|access).?key|密|钥|令", re.IGNORECASE)
_URL: Final = re.compile(
    r"[\w+]+://(?:(?P<user>[^/\s:@]*+)(?::(?P<password>[^/\s]*))?@)?[^/?#\s@]*+(?P<rest>.*)", re.DOTALL
)
_KNOWN: Final = Secrets({})


class Redaction:
    def __init__(self) -> None:
        self._marked: set[str] = set()
        self._newest_first: list[str] = []
        self._longest_first: list[str] = []

    def learn(self, config: dict[str, Any] | None, marked: Iterable[str] = ()) -> None:
        """`marked` names the settings that the plugin calls secret.

        Earlier secrets stay known, since a call may still be using them.
        """
        self._marked.update(marked)
        values = list(islice(leaves(config or {}), _MAX_VALUES))
        # Named ones first, so that a long list of links cannot crowd them out.
        values.sort(key=lambda leaf: self._marked.isdisjoint(leaf[0]) and not _KNOWN.covers(leaf[0]))
        found = (
            form
            for path, value in values
            for secret in _secrets_in(path, value, is_marked=not self._marked.isdisjoint(path))
            if len(secret) >= MIN_LENGTH
            for form in _as_quoted(secret)
        )
        distinct = dict.fromkeys([*islice(found, _MAX_VALUES), *self._newest_first])
        self._newest_first = list(distinct)[:MAX_FORMS]
        self._longest_first = sorted(self._newest_first, key=len, reverse=True)

    def of(self, text: str) -> str:
        for secret in self._longest_first:
            if len(secret) >= _UNMISTAKABLE:
                text = text.replace(secret, "***")
            elif secret in text:
                text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
        return text

    def of_failure(self, error: CallFailed) -> CallFailed:
        if not self._longest_first:
            return error
        details = {key: self.of(it) if isinstance(it, str) else it for key, it in error.details.items()}
        return CallFailed(error.code, self.of(error.message), details)


def _secrets_in(path: KeyPath, value: object, *, is_marked: bool) -> Iterator[str]:
    """Parts of a value count too: libraries quote a URL's path alone, and a key is logged line by line."""
    name, text = ".".join(part for part in path if isinstance(part, str)), str(value).strip()
    if value is None or isinstance(value, bool):
        return
    may_hold_one = is_marked or _KNOWN.covers(path, value)
    is_secret = is_marked or (may_hold_one and not _ABOUT_A_SECRET.search(name))
    is_word = len(text) < _UNMISTAKABLE and text.isascii() and text.isalpha()
    if is_secret and (is_marked or not is_word or _MAY_BE_A_WORD.search(name)):
        yield text
    if url := _URL.fullmatch(text):
        yield unquote(url["password"] or "")
        if is_secret and len(url["rest"]) >= _MIN_SECRET_PATH:
            yield url["rest"]
        text = f"{url['user'] or ''} {url['rest']}"
    if may_hold_one or url:
        yield from tokens_in(text)


def _as_quoted(secret: str) -> tuple[str, ...]:
    in_urls = (encode(secret, safe="", errors="replace") for encode in (quote, quote_plus))
    return secret, repr(secret)[1:-1], *in_urls
