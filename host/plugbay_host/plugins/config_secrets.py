"""Which config values are secrets, and how they are kept from whoever edits the rest."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

# Stands in for a secret, as {"$secret": its path}. Sent back, it means the value that is stored there.
MARK: Final = "$secret"

KeyPath = tuple[str | int, ...]

_WORD_START: Final = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_SECRET_NAME: Final = re.compile(
    r"(password|passwd|passphrase|secret|token|cookie|credential|authorization|sessdata|webhook"
    r"|(api|access|private|app|auth)_?key)s?(?![a-z])"
    r"|(?<![a-z])(keys?|pass|pwd|auth|jwt|sk|dsn|csrf|jct)$|密码|密钥|秘钥|令牌|口令|凭证"
)
_COLLECTION: Final = re.compile(r"(secrets|tokens|keys|passwords|cookies?|credentials?)$", re.IGNORECASE)
# `max_tokens` and `token_budget` count a model's tokens.
_COUNTED: Final = re.compile(r"token|key|cookie|webhook|auth")
_URL_WITH_PASSWORD: Final = re.compile(
    r"://([^/\s:@]*:[^/\s@]+|[\w-]{20,})@|[?&][\w-]*(token|key|secret|pwd)=|[?&]sig(nature)?=|passw(or)?d=\S",
    re.IGNORECASE,
)
_URL_PATH: Final = re.compile(r"://[^/\s]*+(/\S*)")
_LONG_WORD: Final = re.compile(r"[A-Za-z0-9_+-]{16,}")
_CHANGE: Final = re.compile(r"[0-9](?=[A-Za-z])|[A-Za-z](?=[0-9])|[a-z](?=[A-Z])")
_SECRET_WIDGETS: Final = ("password", "secret")


class MisplacedSecret(ValueError):
    def __init__(self, path: KeyPath) -> None:
        super().__init__("This does not stand for a secret that is stored under this name. Enter the value.")
        self.path = path


class Secrets:
    """Knows them by name, and by what the plugin has `declared` or hints at in its form."""

    def __init__(self, form: dict[str, Any], declared: Iterable[str] = (), *, all_text: bool = False) -> None:
        self._all_text = all_text
        self._hinted = {*declared, *(path[-1] for path, field in _fields(form) if _is_hinted(field))}

    def covers(self, path: KeyPath, value: object = "") -> bool:
        """Whether a single value at this place is one."""
        if isinstance(value, bool) or value is None:
            return False
        names = tuple(part for part in path if isinstance(part, str))
        if not self._hinted.isdisjoint(names):
            return True
        if isinstance(value, str):
            # A section called `auth` or `webhook` also holds plain settings.
            is_named = any(map(_is_named, names[-1:])) or any(map(_COLLECTION.search, names[:-1]))
            return self._all_text or is_named or _opens_by_itself(value)
        return bool(names) and _is_named(names[-1]) and not _COUNTED.search(names[-1].lower())

    def within(self, value: Any, at: KeyPath = ()) -> dict[KeyPath, Any]:
        """Those that are set."""
        return {path: leaf for path, leaf in leaves(value, at) if leaf != "" and self.covers(path, leaf)}

    def hide(self, value: Any, at: KeyPath = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.hide(item, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item, (*at, index)) for index, item in enumerate(value)]
        return {MARK: list(at)} if value != "" and self.covers(at, value) else value

    def restore(self, value: Any, stored: dict[KeyPath, Any], at: KeyPath = ()) -> Any:
        """Undo `hide`. A secret may move within its list, but not to another name, where it might show."""
        if isinstance(value, dict) and MARK in value:
            source = value[MARK]
            if isinstance(source, list) and all(isinstance(part, str | int) for part in source):
                path = tuple(source)
                if path in stored and _names(path) == _names(at):
                    return stored[path]
            raise MisplacedSecret(at)
        if isinstance(value, dict):
            return {key: self.restore(item, stored, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.restore(item, stored, (*at, index)) for index, item in enumerate(value)]
        return value

    def annotate(self, form: dict[str, Any]) -> None:
        """Give each field of a form `secret`, and take the secrets out of its default."""
        for path, field in _fields(form):
            sample = {"boolean": True, "integer": 0, "number": 0}.get(str(field.get("type")), "")
            field["secret"] = self.covers(path, sample)
            if self.within(field.get("default"), path):
                field["default"] = None

    def scrub(self, text: str, *configs: dict[str, Any]) -> str:
        for config in configs:
            for secret in sorted(map(str, self.within(config).values()), key=len, reverse=True):
                text = text.replace(secret, "***") if len(secret) >= 4 else text
        return text


def leaves(value: Any, at: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*at, key))
    else:
        yield at, value


def tokens_in(text: str) -> list[str]:
    """A token changes often between digits and the two cases. `gemini-flash-preview-0520` does not."""
    return [word for word in _LONG_WORD.findall(text) if len(_CHANGE.findall(word)) >= 5]


def _opens_by_itself(text: str) -> bool:
    """Whether it has a URL that carries its own password or token, as a webhook's does."""
    return bool(_URL_WITH_PASSWORD.search(text)) or any(map(tokens_in, _URL_PATH.findall(text)))


def _names(path: KeyPath) -> list[str | None]:
    return [part if isinstance(part, str) else None for part in path]


def _is_named(name: str) -> bool:
    return bool(_SECRET_NAME.search(_WORD_START.sub("_", name).lower().replace("-", "_")))


def _is_hinted(field: dict[str, Any]) -> bool:
    return field.get("secret") is True or any(
        field.get(k) in _SECRET_WIDGETS for k in ("ui_type", "input_type")
    )


def _fields(form: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """A plugin may return any dict as its form."""
    for section_name, section in _tables(form.get("sections")):
        for name, field in _tables(section.get("fields")):
            yield (section_name, name), field
            for item_name, item in _tables(field.get("item_fields")):
                yield (section_name, name, item_name), item


def _tables(value: object) -> list[tuple[str, dict[str, Any]]]:
    items = value.items() if isinstance(value, dict) else ()
    return [(str(name), item) for name, item in items if isinstance(item, dict)]
