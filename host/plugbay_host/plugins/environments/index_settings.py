"""The operator's index, mirror, proxy and certificate settings, as variables for uv.

uv reads its own settings but not pip's, and pip's are where most people have put their mirror.
Variables, unlike arguments, do not show an index's password to the machine's other users.
"""

import configparser
import os
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from plugbay_host.errors import PlugbayError
from plugbay_host.settings.packages import PackageSettings

SYSTEM_PIP_CONF = Path("/etc/pip.conf")

_PASSED = {"PATH", "HOME", "TMPDIR", "LANG", "NETRC", "LD_LIBRARY_PATH", "PYTHONHOME"}
_PASSED |= {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
_PASSED_PREFIXES = ("UV_", "XDG_", "SSL_", "LC_")
_UV_INDEX_KEYS = {"index", "index-url", "extra-index-url"}
_TRUE = ("1", "true", "t", "yes", "y", "on")
_FROM_PIP = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "proxy": "ALL_PROXY",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
}


class IndexSettings:
    """Plugbay's settings come first, then uv's, then pip's."""

    def __init__(self, settings: PackageSettings) -> None:
        pip, uv = _pip_settings(), _uv_settings()
        own = {
            name: value
            for name, value in os.environ.items()
            if name.upper() in _PASSED or name.startswith(_PASSED_PREFIXES)
        }
        uv_has_an_index = own.get("UV_DEFAULT_INDEX") or own.get("UV_INDEX_URL") or _UV_INDEX_KEYS & uv.keys()
        if settings.index_url or uv_has_an_index:
            for key in ("index-url", "extra-index-url", "no-index"):
                pip.pop(key, None)
        if own.get("UV_INDEX") or own.get("UV_EXTRA_INDEX_URL"):
            # Under pip's rule, a public package could take the place of one on uv's private index.
            pip.pop("extra-index-url", None)
        if own.get("UV_LINK_MODE", uv.get("link-mode")) == "symlink":
            own["UV_LINK_MODE"] = "hardlink"  # A runner cannot follow a link into uv's cache.
        for key in {"cert", "client-cert"} & pip.keys():
            pip[key] = os.path.expanduser(pip[key])  # noqa: PTH111
        if settings.index_url:
            own.pop("UV_INDEX_URL", None)
            own["UV_DEFAULT_INDEX"] = settings.index_url
        from_pip = {
            name: " ".join(pip[key].split()) for key, name in _FROM_PIP.items() if pip.get(key, "").strip()
        }
        if "UV_EXTRA_INDEX_URL" in from_pip:
            # pip's indexes were chosen for pip's rule: the best version on any. uv would stop at the first.
            from_pip["UV_INDEX_STRATEGY"] = "unsafe-best-match"
        # The system's certificates, under the switch's old name and its new one.
        self.variables = {"UV_NATIVE_TLS": "true", "UV_SYSTEM_CERTS": "true"} | from_pip | own
        self.no_index = pip.get("no-index", "").lower() in _TRUE
        links = [*self.variables.pop("UV_FIND_LINKS", "").split(","), *pip.get("find-links", "").split()]
        self.remote_links = [link for link in links if link.startswith(("http://", "https://"))]
        places = (unquote(urlsplit(link).path) if link.startswith("file:") else link for link in links)
        paths = (Path(place).expanduser().absolute() for place in places if place)
        self.folders = [path for path in paths if path.is_dir()]
        # What else these settings make uv read.
        named = ("NETRC", "SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT")
        self.files = [*_uv_settings_files(), Path("~/.netrc").expanduser()]
        self.files += [Path(self.variables[name]) for name in named if self.variables.get(name)]
        indexes = " ".join(value for name, value in self.variables.items() if "INDEX" in name).split()
        # With its parent, because an index's pages link to files beside it.
        self.files += [
            Path(unquote(urlsplit(url).path)).parent for url in indexes if url.startswith("file://")
        ]


def _pip_settings() -> dict[str, str]:
    """Later files win, as in https://pip.pypa.io/en/stable/topics/configuration/."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    files = [*(folder / "pip/pip.conf" for folder in _system_folders()), SYSTEM_PIP_CONF]
    if not Path(named).is_file():
        files += [Path("~/.pip/pip.conf").expanduser(), _user_folder() / "pip/pip.conf"]
    files += [Path(sys.prefix, "pip.conf"), Path(named)]
    parser = configparser.RawConfigParser()
    for file in [] if named == os.devnull else files:
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            raise PlugbayError(
                f"{file}: pip's settings are unreadable ({type(error).__name__}). Correct them."
            ) from None
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    pairs += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {key.replace("_", "-"): value for key, value in pairs if value}


def _uv_settings_files() -> list[Path]:
    """Earlier files win, as in https://docs.astral.sh/uv/concepts/configuration-files/."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        return []
    return [folder / "uv/uv.toml" for folder in (_user_folder(), *_system_folders(), Path("/etc"))]


def _uv_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for file in reversed(_uv_settings_files()):
        with suppress(OSError, ValueError, TypeError):  # uv says what is wrong with it.
            table = tomllib.loads(file.read_text("utf-8-sig"))
            settings |= table | table.get("pip", {})
    return settings


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()


def _system_folders() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
