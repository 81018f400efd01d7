"""`plugin.json`. Whatever reaches the engine's command line is held to a pattern here."""

import posixpath
import re
from collections import Counter
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from plugbay_host.plugins import privileges
from plugbay_host.plugins.json_object import JsonObject
from plugbay_host.plugins.manifest import Locality, checked_id
from plugbay_host.settings.containers import BuildArguments

DATA_PATH: Final = "/data"
UI_PATH: Final = "/ui/"

_HALF_HOUR_MS: Final = 1_800_000
_HOSTS_OWN_KEYS: Final = ("PLUGIN", "DATA_DIR", "ARTIFACTS_DIR")
_TAKEN_FOLDERS: Final = (DATA_PATH, "/proc", "/sys", "/dev")
_NAME: Final = r"[\w-][\w.-]*"


def _inside_package(path: str) -> str:
    plain = posixpath.normpath(path)
    if not path.isprintable() or "\\" in path or ":" in path or plain.partition("/")[0] in ("", ".."):
        raise ValueError('should be a relative path that stays inside the plugin\'s folder, with "/"')
    return plain


def _shaped(pattern: str, should: str) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > 2000 or not re.fullmatch(pattern, text):
            raise ValueError(f"should be {should}")
        return text

    return AfterValidator(check)


_Text = Annotated[str, Field(min_length=1, max_length=2000)]
_Title = Annotated[str, Field(min_length=1, max_length=100)]
_PackagePath = Annotated[_Text, AfterValidator(_inside_package)]
_UrlPath = Annotated[str, _shaped(r"/[!-~]*", 'a path that starts with "/", without spaces')]


class _Part(JsonObject):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


class Build(_Part):
    dockerfile: _PackagePath
    context: _PackagePath
    args: BuildArguments = Field(default={}, max_length=16)

    @field_validator("dockerfile")
    @classmethod
    def _is_not_a_template(cls, path: str) -> str:
        if path.endswith(".in"):  # Podman would run the C preprocessor on it, outside any container.
            raise ValueError('should not end in ".in", which lets it include files from outside the plugin')
        return path


class Mcp(_Part):
    transport: Annotated[str, _shaped("http", '"http". Put a stdio or SSE server behind streamable HTTP')]
    port: int = Field(ge=1, le=65535)
    path: _UrlPath
    startup_timeout_ms: int = Field(default=20_000, ge=1, le=_HALF_HOUR_MS)
    request_timeout_ms: int = Field(default=300_000, ge=5000, le=_HALF_HOUR_MS)


_LinuxCapability = Annotated[
    str,
    _shaped("|".join(privileges.LINUX_CAPABILITIES), f"one of {', '.join(privileges.LINUX_CAPABILITIES)}"),
]


class Permissions(_Part):
    network: Literal["bridge", "host"] = "bridge"
    cap_add: list[_LinuxCapability] = Field(default=[])
    privileged: bool = Field(default=False, strict=True)

    @property
    def privileges(self) -> frozenset[str]:
        switches = {privileges.HOST_NETWORK: self.network == "host", privileges.PRIVILEGED: self.privileged}
        return frozenset({privileges.BUILD, *self.cap_add, *filter(switches.get, switches)})


class Setting(_Part):
    key: Annotated[str, _shaped(r"[A-Za-z][A-Za-z0-9_]{0,99}", 'letters, digits and "_", such as "API_KEY"')]
    label: str = ""
    description: str = ""
    type: Literal["string", "text", "secret", "number", "boolean", "select"] = "string"
    options: list[str] = Field(default=[])
    default: Any = None
    required: bool = False

    @model_validator(mode="after")
    def _default_fits(self) -> Self:
        """A variable is text, so authors write "20" for a number and 20 for a string alike."""
        if self.key.upper() in _HOSTS_OWN_KEYS:
            raise ValueError(f"the key {self.key!r} is the host's own. Rename it")
        text = "" if self.default is None else as_text(self.default)
        if not text or self.type not in ("number", "boolean"):
            self.default = text or None
        elif self.type == "boolean" and text in ("true", "false"):
            self.default = text == "true"
        elif self.type == "number" and re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
            self.default = float(text) if "." in text else int(text)
        else:
            raise ValueError(f"its default should be a {self.type}")
        return self

    @property
    def json_schema(self) -> dict[str, Any]:
        is_text = self.type not in ("number", "boolean")
        schema = {
            "type": "string" if is_text else self.type,
            "title": self.label or self.key,
            "description": self.description or self.label or None,
            "default": self.default,
            "enum": self.options or None,
            "writeOnly": self.type == "secret" or None,
            "pattern": r"^[^\x00]*$" if is_text else None,
            "minLength": 1 if is_text and self.required else None,
        }
        return {key: value for key, value in schema.items() if value is not None}


class Resources(_Part):
    cpus: float | None = Field(default=None, ge=0.01)
    memory: Annotated[str, _shaped(r"[1-9][0-9]*(\.[0-9]+)?[bkmgBKMG]?", 'a size such as "256m"')] | None = (
        None
    )
    pids_limit: int | None = Field(default=None, ge=1)


class Healthcheck(_Part):
    path: _UrlPath = "/healthz"
    interval_ms: int = Field(default=10_000, ge=100, le=_HALF_HOUR_MS)
    timeout_ms: int = Field(default=3000, ge=100, le=_HALF_HOUR_MS)
    retries: int = Field(default=3, ge=1)


class Sidebar(_Part):
    label: _Title | None = None
    icon: Annotated[str, _shaped(rf"/ui/{_NAME}\.(svg|png)", "an SVG or PNG file right in /ui/")] | None = (
        None
    )


class Ui(_Part):
    entry: Annotated[str, _shaped(rf"/ui(/{_NAME})+\.html", "an HTML file under /ui/")] = "/ui/index.html"
    title: _Title | None = None
    protocol: Literal[1] = 1
    sidebar: Sidebar | None = None
    network: bool = False

    @field_validator("sidebar", mode="before")
    @classmethod
    def _may_be_a_switch(cls, sidebar: Any) -> Any:
        return ({} if sidebar else None) if isinstance(sidebar, bool) else sidebar

    @field_validator("network")
    @classmethod
    def _has_no_network(cls, network: bool) -> bool:
        if network:
            raise ValueError("a page has no network. Make the request from the container")
        return network


class Artifacts(_Part):
    path: Annotated[str, _shaped(rf"(/{_NAME})+", 'an absolute path such as "/artifacts"')] = "/artifacts"
    max_file_bytes: int | None = Field(default=None, ge=1)

    @field_validator("path")
    @classmethod
    def _is_free(cls, path: str) -> str:
        if path == DATA_PATH or f"{path}/".startswith(tuple(f"{taken}/" for taken in _TAKEN_FOLDERS[1:])):
            raise ValueError(f"should be a folder of its own, not {', '.join(_TAKEN_FOLDERS)}")
        return path


class ContainerSpec(_Part):
    format: Literal[1] = Field(alias="schema")
    id: Annotated[str, AfterValidator(checked_id)]
    name: _Text
    version: _Text
    description: _Text
    author: _Text
    source: Annotated[str, _shaped(r"https?://[^\s/]+\S*", "the URL of its public repository")]
    license: _Text
    build: Build
    mcp: Mcp
    permissions: Permissions
    locality: Locality
    config: list[Setting] = Field(default=[], max_length=200)
    resources: Resources = Resources()
    healthcheck: Healthcheck | None = None
    ui: Ui | None = None
    artifacts: Artifacts = Artifacts()
    # A preview for catalogues. The server's own list is what counts.
    tools: Any = None
    image: None = None

    @field_validator("image", mode="before")
    @classmethod
    def _is_built_here(cls, _: Any) -> None:
        raise ValueError('is refused: a plugin is built from its own files. Use "build" instead')

    @field_validator("config")
    @classmethod
    def _keys_differ(cls, config: list[Setting]) -> list[Setting]:
        for key, count in Counter(setting.key.upper() for setting in config).items():
            if count > 1:
                raise ValueError(f"has the key {key!r} twice")
        return config

    @property
    def config_schema(self) -> dict[str, Any] | None:
        properties = {setting.key: setting.json_schema for setting in self.config}
        required = [setting.key for setting in self.config if setting.required]
        return {"type": "object", "properties": properties, "required": required} if properties else None

    def variables(self, config: dict[str, Any]) -> dict[str, str]:
        given = {each.key.upper(): as_text(config[each.key]) for each in self.config if each.key in config}
        given |= {"DATA_DIR": DATA_PATH, "ARTIFACTS_DIR": self.artifacts.path}
        return {f"PLUGIN_{key}": text for key, text in given.items()} | {"PORT": str(self.mcp.port)}


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
