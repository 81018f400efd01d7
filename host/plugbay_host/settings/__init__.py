"""The host's own settings: the optional `plugbay.toml`."""

from pydantic import Field, ValidationError

from plugbay_host.documents import parse_toml
from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file
from plugbay_host.home import Home
from plugbay_host.settings.agent import AgentSettings, ToolSettings
from plugbay_host.settings.bot import BotSettings, ChatSettings, PersonalitySettings
from plugbay_host.settings.cluster import ClusterSettings
from plugbay_host.settings.containers import ContainerSettings
from plugbay_host.settings.install import InstallSettings
from plugbay_host.settings.limits import Limits
from plugbay_host.settings.models import LlmSettings
from plugbay_host.settings.packages import PackageSettings
from plugbay_host.settings.pages import ArtifactSettings, PageSettings
from plugbay_host.settings.plugins import PluginSettings
from plugbay_host.settings.runtime import RuntimeSettings
from plugbay_host.settings.services import (
    DbSettings,
    EmojiSettings,
    HistorySettings,
    KnowledgeSettings,
    NetworkSettings,
    RenderSettings,
)
from plugbay_host.settings.table import Table
from plugbay_sdk.wording import field_problems

MAX_SETTINGS_BYTES = 4 * 2**20


class SettingsError(PlugbayError):
    """`plugbay.toml` cannot be used."""


_UNLISTED_PLUGIN = PluginSettings()


class Settings(Table):
    bot: BotSettings = Field(default=BotSettings(), description="The bot's identity and operators.")
    personality: PersonalitySettings = Field(default=PersonalitySettings(), description="Its character.")
    runtime: RuntimeSettings = Field(default=RuntimeSettings(), description="Processes and deadlines.")
    limits: Limits = Field(default=Limits(), description="What each plugin may use.")
    llm: LlmSettings = Field(default=LlmSettings(), description="Language models.")
    chat: ChatSettings = Field(default=ChatSettings(), description="How messages are handled.")
    install: InstallSettings = Field(default=InstallSettings(), description="Where plugins come from.")
    agent: AgentSettings = Field(default=AgentSettings(), description="The built-in agent.")
    tools: ToolSettings = Field(default=ToolSettings(), description="Which tool calls need an operator.")
    packages: PackageSettings = Field(default=PackageSettings(), description="Plugins' Python packages.")
    db: DbSettings = Field(default=DbSettings(), description="Plugins' tables.")
    emoji: EmojiSettings = Field(default=EmojiSettings(), description="The sticker store.")
    history: HistorySettings = Field(default=HistorySettings(), description="How long messages are kept.")
    knowledge: KnowledgeSettings = Field(default=KnowledgeSettings(), description="Long-term memory.")
    network: NetworkSettings = Field(default=NetworkSettings(), description="Fetching for plugins.")
    render: RenderSettings = Field(default=RenderSettings(), description="HTML to pictures.")
    containers: ContainerSettings = Field(default=ContainerSettings(), description="Container plugins.")
    pages: PageSettings = Field(default=PageSettings(), description="What plugins' pages may do.")
    artifacts: ArtifactSettings = Field(default=ArtifactSettings(), description="Files for the operator.")
    cluster: ClusterSettings = Field(default=ClusterSettings(), description="Workers on other machines.")
    plugins: dict[str, PluginSettings] = Field(default={}, description="Rules for single plugins, by id.")

    def limits_for(self, plugin_id: str) -> Limits:
        return self.limits.overridden_by(self.for_plugin(plugin_id).limits)

    def for_plugin(self, plugin_id: str) -> PluginSettings:
        return self.plugins.get(plugin_id, _UNLISTED_PLUGIN)


# Each section's keys, to say where one that is misplaced belongs.
_KEYS = {name: getattr(field.annotation, "model_fields", ()) for name, field in Settings.model_fields.items()}


def load_settings(home: Home) -> Settings:
    path = home.settings_file
    try:
        # No plugin can write here, so a link is the operator's own.
        data = read_file(path.resolve(), MAX_SETTINGS_BYTES)
    except FileNotFoundError:
        return Settings()
    try:
        return Settings.model_validate(parse_toml(data, path, SettingsError), context=_KEYS)
    except ValidationError as error:
        problems = field_problems(error)
        fix = "" if problems.endswith((".", "?")) else ". Correct it, or remove it to use the default."
        raise SettingsError(f"{path}: {problems}{fix}") from None
