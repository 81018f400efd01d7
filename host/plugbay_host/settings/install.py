"""Where plugins may come from."""

from pydantic import Field

from plugbay_host.settings.table import Seconds, Table, Word


class InstallSettings(Table):
    market: Word = Field(
        default="https://raw.githubusercontent.com/Mai-with-u/plugin-repo/main/plugins.json",
        description="The URL or path of the market's plugins.json, with plugin_details.json beside it.",
    )
    allow_remote: bool = Field(
        default=False, description="Let the API and chat install from git, a URL or the market."
    )
    download_timeout: Seconds = Field(default=300, description="The longest a git fetch or a download takes.")
