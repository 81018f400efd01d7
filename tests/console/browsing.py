"""A daemon with a plugin of every kind of setting, and a browser that is logged in to it."""

import json
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from kit import need

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

MARKUP = "<img src=x onerror=alert(1)>"

SETTINGS = """
from typing import Literal, Optional

class Server(PluginConfigBase):
    host: str = Field(default="localhost")
    port: int = Field(default=80, gt=0)
    password: str = Field(default="")

class Basics(PluginConfigBase):
    '''How it answers.'''
    __ui_label__ = "Basics"
    __ui_i18n__ = {"zh_CN": {"title": "基本"}}
    city: str = Field(default="Oslo", min_length=2, description="Where to look, unless asked",
                      json_schema_extra={"label": "City", "i18n": {"zh_CN": {"label": "城市"}}})
    api_key: str = Field(default="", json_schema_extra={"label": "API key"})
    units: Literal["metric", "imperial"] = Field(default="metric", json_schema_extra={"label": "Units"})
    shown: list[Literal["wind", "rain", "sun"]] = Field(default=["rain"])
    cache: bool = Field(default=False, json_schema_extra={"label": "Cache"})
    minutes: int = Field(default=10, json_schema_extra={"label": "Minutes", "depends_on": "basics.cache",
                                                        "depends_value": True})
    warmth: float = Field(default=0.5, ge=0, le=1,
                          json_schema_extra={"label": "Warmth", "x-widget": "slider"})
    note: Optional[str] = Field(default=None, json_schema_extra={"label": "Note", "x-widget": "textarea"})
    internal: str = Field(default="", json_schema_extra={"hidden": True})

class Reach(PluginConfigBase):
    groups: list[int] = Field(default=[])
    servers: list[Server] = Field(default=[])
    aliases: dict[str, str] = Field(default={})

class Settings(PluginConfigBase):
    retries: int = Field(default=3, json_schema_extra={"label": "Retries"})
    basics: Basics = Field(default_factory=Basics)
    reach: Reach = Field(default_factory=Reach)
"""

WEATHER = """
config_model = Settings

@Command("weather", description="Say what the sky does", pattern=r"^/weather")
async def weather(self, stream_id="", text="", **kwargs):
    self.ctx.logger.warning("Asked: %s", text)
    await self.ctx.send.text(f"Rain in {self.config.basics.city}. {text[9:]}", stream_id)
    return True, "said", True

@Tool("forecast", description="Tomorrow's weather in a city")
async def forecast(self, **kwargs):
    return "rain"

@HomeCard("sky", "The sky", ["**Rain** all week. [Radar](javascript:alert(1))",
                             {"type": "key_value", "entries": {"Stations": 12}}])
async def card(self): pass
"""

README = f"""\
# Weather

{MARKUP}

![Map](http://127.0.0.1:9/map.png) [Manual](https://example.com/manual) [Run](javascript:alert(1))

| Command | Does |
|---|---|
| `/weather` | Looks up |
"""


def write_weather(plugins, plugin_id="acme.weather", **manifest):
    manifest = {"name": "Weather", "capabilities": ["send.text"], **manifest}
    return plugins.write(plugin_id, WEATHER, top=SETTINGS, files={"README.md": README}, **manifest)


def write_market(folder, *manifests):
    """A local index, so that no daemon asks the public one."""
    rows = [{"id": each["id"], "repositoryUrl": each.get("url", ""), "manifest": each} for each in manifests]
    index = folder / "plugins.json"
    index.write_text(json.dumps(rows), encoding="utf-8")
    return index


@contextmanager
def chromium():
    path = need("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET) as browser,
    ):
        yield browser


def login_link(daemon):
    return next(word for word in daemon("login").stdout.split() if "#login=" in word)


def next_overview(page):
    """Have the console fetch the overview now, and return once it has taken it in."""
    page.evaluate("import('/console/core/live.js').then((live) => live.refresh())")
