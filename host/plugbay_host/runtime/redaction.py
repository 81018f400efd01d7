"""Keeps the secrets of a plugin's config out of its log and its errors, which often quote a URL."""

import re
from itertools import islice
from typing import Any, Final
from urllib.parse import quote

from plugbay_host.plugins.config_secrets import Secrets, leaves
from plugbay_sdk.errors import CallFailed

# A shorter one would blank ordinary words.
MIN_LENGTH: Final = 8
MAX_SECRETS: Final = 200
_MAX_VALUES: Final = 5000
# `cookie_file` says where a secret is, and an error about it should name the file.
_ABOUT_A_SECRET: Final = re.compile(r"(file|path|dir|env|name|type|mode|header)$", re.IGNORECASE)
_KNOWN: Final = Secrets({})


class Redaction:
    def __init__(self) -> None:
        self._secrets: list[str] = []

    def learn(self, config: dict[str, Any] | None) -> None:
        """Earlier secrets stay known, since a call may still be using them."""
        found = [
            form
            for path, value in islice(leaves(config or {}), _MAX_VALUES)
            if isinstance(value, str) and len(value) >= MIN_LENGTH
            if _KNOWN.covers(path, value) and not _ABOUT_A_SECRET.search(str(path[-1]))
            for form in (value, quote(value, safe="", errors="replace"))
        ]
        newest = list(dict.fromkeys(found + self._secrets))[:MAX_SECRETS]
        self._secrets = sorted(newest, key=len, reverse=True)

    def of(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def of_failure(self, error: CallFailed) -> CallFailed:
        if not self._secrets:
            return error
        details = {key: self.of(it) if isinstance(it, str) else it for key, it in error.details.items()}
        return CallFailed(error.code, self.of(error.message), details)
