"""AMBRACE's `manifest.json`, for its plugins without code."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import Field, ValidationError

from plugbay_host.plugins.declared.fields import Spec
from plugbay_host.plugins.declared.specs import Declared, Persona, Prompt, Workflows, doubts
from plugbay_host.plugins.foreign import needs_porting
from plugbay_host.plugins.manifest import Manifest, ManifestError, parse_json
from plugbay_sdk.wording import MAX_REPORTED, field_problems

KIND: Final = "ambrace"
FILE_NAME: Final = "manifest.json"

_Hook = Literal[
    "context_inject",
    "before_generate",
    "after_generate",
    "memory_search",
    "memory_written",
    "proactive_candidate",
    "schedule_tick",
    "http_router",
]
_Permission = Literal[
    "write_memory",
    "send_message",
    "douyin_publish",
    "persona:read",
    "memory:read",
    "life:read",
    "relationship:read",
]
_NAME: Final = "[A-Za-z0-9_][A-Za-z0-9_-]{0,63}"
PAGE_FILE: Final = r"(?i)\.(html?|css|m?js|json|png|jpe?g|gif|webp|svg|woff2?|ttf|ico|txt|md)$"

_LONG: Final = {"type": "string", "maxLength": 8000}
_WORDS: Final = {
    "type": "array",
    "maxItems": 20,
    "items": {"type": "string", "pattern": r"\S", "maxLength": 20},
}
# What an operator may set in place of the author's. They have no defaults, which would be copied into
# config.toml and then hide the next version's texts.
_OVERRIDES: Final[dict[str, dict[str, Any]]] = {
    "prompt": {"trigger": _WORDS, "systemPrompt": _LONG},
    "chat": {"persona": _LONG, "greeting": {"type": "string", "maxLength": 500}},
}
_JSON_TYPES: Final = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
}


class Offered(Declared):
    # The HTML file of its page, if it has one.
    page: str = ""


class _Templates(Spec):
    templates: Annotated[Workflows, Field(min_length=1)]


class _Config(Spec):
    prompt: Prompt | None = None
    chat: Persona | None = None
    workflow: _Templates | None = None


class _Document(Spec):
    name: Annotated[str, Field(pattern=f"^{_NAME}$")]
    version: Annotated[str, Field(min_length=1, max_length=100)]
    description: Annotated[str, Field(min_length=1, max_length=500)]
    author: Annotated[str, Field(max_length=100)] = ""
    category: Literal["plugin", "mcp"] = "plugin"
    type: Literal["prompt", "chat", "workflow"]
    hooks: list[_Hook] = Field(default_factory=list)
    permissions: list[_Permission] = Field(default_factory=list)
    config: _Config = Field(default_factory=_Config)
    page: Annotated[str, Field(pattern=PAGE_FILE)] | None = None
    icon: Annotated[str, Field(max_length=32)] = ""
    hook_timeout: Annotated[float, Field(ge=1, le=60)] = 10
    usage: str = ""


def parse(data: bytes, folder: Path) -> Manifest | None:
    path = folder / FILE_NAME
    raw = parse_json(data, path)
    if "manifest_version" in raw:  # Many other programs have a file of this name.
        return None
    if (kind := raw.get("type") or "http") in ("http", "hybrid"):
        raise ManifestError(f"{path}: type: is {kind!r}. {needs_porting('AMBRACE')}")
    try:
        document = _Document.model_validate(_with_ids(raw))
    except ValidationError as error:
        raise ManifestError(f"{path}: {field_problems(error)}. Correct the manifest.") from None
    config = document.config
    page = (document.page or "").removeprefix("./")
    declared = Offered(
        page=page if page.endswith((".html", ".htm")) else "",
        prompts=[config.prompt] if config.prompt else [],
        personas=[config.chat] if config.chat else [],
        workflows=config.workflow.templates if config.workflow else [],
    )
    capabilities = frozenset(name for _, name in declared.needs())
    if declared.page:  # Any page may ask the model.
        capabilities |= {"llm.generate"}
    if problem := next(_problems(document, capabilities), None):
        raise ManifestError(f"{path}: {problem}", document.name)
    return Manifest(
        id=document.name,
        version=document.version,
        name=document.name,
        description=f"{document.description}\n{document.usage}".strip(),
        author_name=document.author,
        capabilities=capabilities,
        specs={KIND: declared},
        config_schema=_config_schema(config),
        warnings=[f"{path}: {warning}" for warning in islice(_warnings(document, declared), MAX_REPORTED)],
    )


def as_configured[Voice: (Prompt, Persona)](
    manifest: Manifest, config: Mapping[str, Any], voice: Voice
) -> Voice:
    """With what the operator has set in its place. The config has been checked against the same limits."""
    table = "prompt" if isinstance(voice, Prompt) else "chat"
    if KIND not in manifest.specs or not config.get(table):
        return voice
    given = ((key, config[table].get(key)) for key in _OVERRIDES[table])
    chosen = {key: value for key, value in given if value and str(value).strip()}
    return voice.model_validate(voice.model_dump(by_alias=True) | chosen)


def _with_ids(raw: dict[str, Any]) -> dict[str, Any]:
    """Its one prompt or persona goes by the plugin's name."""
    if not isinstance(config := raw.get("config"), dict):
        return raw
    named = {"id": found[0] if (found := re.match(_NAME, str(raw.get("name")))) else "unnamed"}
    tables = {key: config[key] | named for key in _OVERRIDES if isinstance(config.get(key), dict)}
    return raw | {"config": config | tables}


def _problems(document: _Document, capabilities: frozenset[str]) -> Iterator[str]:
    if getattr(document.config, document.type) is None:
        yield f"config.{document.type}: a plugin of the type {document.type!r} needs it. Add it."
    if (page := document.page) and (".." in page or page.startswith(("/", "\\")) or ":" in page):
        yield 'page: should be a path inside the plugin, such as "page.html".'
    if "send.text" in capabilities and "send_message" not in document.permissions:
        yield 'permissions: a workflow has a send step. Add "send_message".'


def _warnings(document: _Document, declared: Offered) -> Iterator[str]:
    if document.hooks:
        yield f"hooks: are not run. {needs_porting('AMBRACE')}"
    if document.page and not declared.page:
        yield 'page: is not shown. Name an HTML file, such as "page.html".'
    # Any other key of `config` is a setting of the plugin's own.
    yield from (doubt for doubt in doubts(document) if not doubt.startswith("config: "))


def _config_schema(config: _Config) -> dict[str, Any]:
    own = {
        key: {"type": _JSON_TYPES[type(value)], "default": value}
        for key, value in (config.model_extra or {}).items()
    }
    overrides = {
        table: {"type": "object", "properties": settings}
        for table, settings in _OVERRIDES.items()
        if getattr(config, table)
    }
    return {"properties": own | overrides}
