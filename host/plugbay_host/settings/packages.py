"""Where plugins' Python packages come from."""

from pathlib import Path

from pydantic import Field

from plugbay_host.settings.table import Seconds, Table


class PackageSettings(Table):
    index_url: str | None = Field(
        default=None, pattern=r"^(https?|file)://\S+$", description="The index, in place of uv's or pip's."
    )
    wheels: list[Path] = Field(default=[], description="Folders of wheels, absolute or relative to the home.")
    offline: bool = Field(default=False, description="Use only local wheels and uv's cache.")
    allow_builds: bool = Field(
        default=True, description="Build packages that have no wheel, in the sandbox and offline."
    )
    install_timeout: Seconds = Field(default=900.0, description="Time to install one plugin's packages.")
    start_wait: float = Field(default=5.0, ge=0, description="How long a starting host waits for installs.")
