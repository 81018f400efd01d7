"""`_manifest.json`: strict about what the host acts on, lenient about the rest."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from plugbay_host.documents import decode, stray_character
from plugbay_host.errors import PlugbayError
from plugbay_host.files import UnreadableFile, read_file
from plugbay_host.plugins.json_object import JsonObject, unknown_key, unknown_keys
from plugbay_sdk.capabilities import CAPABILITIES
from plugbay_sdk.wording import MAX_REPORTED, field_problems, suggest

MANIFEST_NAME = "_manifest.json"
MAX_MANIFEST_BYTES = 2**20
PYTHON = "python"
# The MaiBot versions whose behaviour Plugbay offers.
CLAIMED_VERSIONS = {"host_application": Version("1.3.15"), "sdk": Version("2.16.0")}

# An id names folders, so it holds no separator and cannot be `..` or pose as an option.
_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|t[gblx]z|tar\.\w+)$", re.IGNORECASE)
_VERSIONS = re.compile(r"[\w.,<>=!~*+-]*")
DESCRIPTIVE_KEYS = {
    *("$schema", "manifest_version", "name", "description", "author", "license", "urls", "i18n"),
    *("plugin_type", "type", "display", "changelog", *CLAIMED_VERSIONS),
}

Swap = Literal["auto", "overlap", "handover"]
Locality = Literal["any", "local-only", "remote-only"]


class ManifestError(PlugbayError):
    """`plugin_id` is the manifest's id, if that much could be read."""

    def __init__(self, message: str, plugin_id: str | None = None) -> None:
        super().__init__(message)
        self.plugin_id = plugin_id


@dataclass(frozen=True)
class Manifest:
    id: str
    version: str = "0.0.0"
    name: str = ""
    description: str = ""
    author_name: str = ""
    capabilities: frozenset[str] = frozenset()
    plugin_dependencies: dict[str, SpecifierSet] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    llm_client_types: frozenset[str] = frozenset()
    is_adapter: bool = False
    # Rights beyond the sandbox, by the names in `privileges`.
    privileges: frozenset[str] = frozenset()
    swap: Swap = "auto"
    locality: Locality = "any"
    stateless: bool = False
    warnings: list[str] = field(default_factory=list)
    # A JSON Schema of its settings, for a plugin that has no Python config model.
    config_schema: dict[str, Any] | None = None
    # The file that it was read from, and that file's content.
    file: str = MANIFEST_NAME
    document: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    # The names of its kinds, its runner's first, and what each has read for its launcher.
    kinds: tuple[str, ...] = (PYTHON,)
    specs: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


class _Entry(JsonObject):
    model_config = ConfigDict(str_strip_whitespace=True)


class _Dependency(_Entry):
    type: Literal["plugin", "python_package"]
    id: str = ""
    name: str = ""
    version_spec: str = ""

    @field_validator("version_spec")
    @classmethod
    def _as_specifier(cls, spec: str) -> str:
        spec = "" if spec == "*" else f"=={spec}" if spec[:1].isdigit() else spec
        try:
            SpecifierSet(spec)
        except InvalidSpecifier:
            raise ValueError('should be a version range such as ">=1.0,<2"') from None
        return spec

    @model_validator(mode="after")
    def _names_its_target(self) -> _Dependency:
        if self.type == "plugin" and not self.id:
            raise ValueError('needs the "id" of the plugin')
        if self.type == "python_package" and not parse_package(self.name + self.version_spec):
            raise ValueError('needs the "name" of a package, without a URL or options')
        return self


class _Provider(_Entry):
    client_type: Annotated[str, Field(min_length=1)]


class ManifestDocument(_Entry):
    id: str = Field(description="Such as acme.echo.", json_schema_extra={"pattern": f"^{_ID.pattern}$"})
    version: str = Field(default="0.0.0", description="Such as 1.2.0.")
    capabilities: list[str] = Field(default=[], description="The host calls that the plugin may make.")
    dependencies: list[_Dependency] = Field(default=[], description="Plugins and packages that it needs.")
    llm_providers: list[_Provider] = Field(default=[], description="One for each @LLMProvider in the code.")
    swap: Swap = Field(default="auto", description="How a new version takes over.")
    locality: Locality = Field(default="any", description="Whether it must run on the host, or on a worker.")
    stateless: bool = Field(default=False, description="It keeps no files, so it may move or have replicas.")
    config_schema: dict[str, Any] | None = Field(default=None, description="A JSON Schema of its settings.")

    @field_validator("id")
    @classmethod
    def _is_safe(cls, plugin_id: str) -> str:
        return checked_id(plugin_id)


def checked_id(plugin_id: str) -> str:
    """Raises ValueError. Every format of manifest must use it, because an id names folders."""
    if not _ID.fullmatch(plugin_id):
        raise ValueError('should be up to 128 letters, digits, "_", "." and "-", such as "acme.echo"')
    return plugin_id


def read_manifest(folder: Path, name: str = MANIFEST_NAME) -> bytes | None:
    try:
        return read_file(folder / name, MAX_MANIFEST_BYTES)
    except FileNotFoundError:
        return None
    except UnreadableFile as error:
        raise ManifestError(str(error)) from None


def parse_manifest(data: bytes | None, folder: Path, other_keys: Collection[str] = ()) -> Manifest:
    """What all kinds share. `data` is None for a folder without a manifest."""
    if data is None:
        if not folder.name.isprintable() or folder.name in ("", ".."):
            raise ManifestError(f"{str(folder)!r}: the folder's name cannot be a plugin id. Rename it.")
        return Manifest(id=folder.name, name=folder.name, capabilities=frozenset(CAPABILITIES))

    path = folder / MANIFEST_NAME
    raw = parse_json(data, path)
    readable_id = match[0] if (match := _ID.fullmatch(_text(raw.get("id")))) else None
    if problem := _format_problem(raw):
        raise ManifestError(f"{path}: {problem}", readable_id)
    try:
        document = ManifestDocument.model_validate(raw)
    except ValidationError as error:
        raise ManifestError(f"{path}: {field_problems(error)}. Correct the manifest.", readable_id) from None

    plugins: dict[str, SpecifierSet] = {}
    for entry in document.dependencies:
        if entry.type == "plugin":
            plugins[entry.id] = plugins.get(entry.id, SpecifierSet()) & entry.version_spec
    author = raw.get("author")
    return Manifest(
        id=document.id,
        version=document.version,
        name=_text(raw.get("name")) or document.id,
        description=_text(raw.get("description")),
        author_name=_text(author.get("name") if isinstance(author, dict) else author),
        capabilities=frozenset(document.capabilities),
        plugin_dependencies=plugins,
        packages=[e.name + e.version_spec for e in document.dependencies if e.type == "python_package"],
        llm_client_types=frozenset(provider.client_type for provider in document.llm_providers),
        is_adapter=_text(raw.get("plugin_type") or raw.get("type")).lower() == "adapter",
        swap=document.swap,
        locality=document.locality,
        stateless=document.stateless,
        warnings=[f"{path}: {text}" for text in islice(_warnings(document, raw, other_keys), MAX_REPORTED)],
        config_schema=document.config_schema,
        document=raw,
    )


def parse_version(text: object) -> Version | None:
    try:
        return Version(str(text)[:100])
    except InvalidVersion:
        return None


def parse_package(text: str) -> Requirement | None:
    """None for anything that an installer could take for a URL, a path or an option."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement, RecursionError:
        return None
    is_plain = _VERSIONS.fullmatch(str(requirement.specifier)) and not _ARCHIVE.search(requirement.name)
    return requirement if is_plain and requirement.url is None else None


def parse_json(data: bytes, path: Path) -> dict[str, Any]:
    text = decode(data, path, ManifestError)
    try:
        raw = json.loads(text)
        # A lone surrogate escape parses, and would then break every log line and message it is in.
        json.dumps(raw, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        # The id usually survives a slip elsewhere, and the operator knows the plugin by it.
        head = re.search(rf'"id"\s*:\s*"({_ID.pattern})"', text.partition('"dependencies"')[0])
        fix = stray_character(text[error.pos :], "JSON") or (
            "Correct the JSON there: it allows only double quotes, and no comments or trailing commas."
        )
        raise ManifestError(
            f"{path}: {error.msg} (at line {error.lineno}, column {error.colno}). {fix}",
            head[1] if head else None,
        ) from None
    except RecursionError, ValueError:
        raise ManifestError(
            f"{path}: a value is nested too deeply, too long, or not valid Unicode. Remove it."
        ) from None
    if not isinstance(raw, dict):
        raise ManifestError(f'{path}: should be one JSON object, such as {{"id": "acme.echo"}}.')
    return raw


def _format_problem(raw: dict[str, Any]) -> str | None:
    version = parse_version(raw.get("manifest_version", 2))
    if version and version.major == 2:
        return None
    if version and version.major < 2:
        return (
            f"manifest_version is {version}: this plugin was written for MaiBot before SDK 2.0, "
            "and Plugbay cannot run it. Look for a release of it for SDK 2.x."
        )
    return "manifest_version: Plugbay reads version 2. Set it to 2, or upgrade Plugbay."


def _warnings(document: ManifestDocument, raw: dict[str, Any], other_keys: Collection[str]) -> Iterator[str]:
    for key, claimed in CLAIMED_VERSIONS.items():
        if isinstance(bounds := raw.get(key), dict):
            low, high = (parse_version(bounds.get(bound)) for bound in ("min_version", "max_version"))
            if (low and claimed < low) or (high and claimed > high):
                yield (
                    f"{key}: written for {low or 'any'} to {high or 'any'}, and Plugbay acts as {claimed}. "
                    "Loading it all the same."
                )
    if parse_version(document.version) is None:
        yield 'version: no plugin can depend on a range of it. Write it like "1.2.3".'
    known_keys = {*DESCRIPTIVE_KEYS, *ManifestDocument.model_fields, *other_keys}
    yield from (unknown_key(key, known_keys) for key in raw if key not in known_keys)
    yield from unknown_keys(document.dependencies, "dependencies")
    for name in dict.fromkeys(document.capabilities):
        if name not in CAPABILITIES:
            yield f"capabilities: Plugbay has no {name!r}. {suggest(name, CAPABILITIES)}"


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""
