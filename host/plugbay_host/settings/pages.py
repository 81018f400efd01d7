"""Limits on plugins' pages and artifacts."""

from pydantic import Field, NonNegativeInt, PositiveInt

from plugbay_host.settings.table import Table


class PageSettings(Table):
    model_calls_per_minute: NonNegativeInt = Field(default=10, description="From each plugin's pages.")
    model_calls_per_day: NonNegativeInt = Field(default=200, description="The same, in any 24 hours.")
    allow_http: bool = Field(default=False, description="Let pages fetch http URLs as well as https.")


class ArtifactSettings(Table):
    max_file_mib: PositiveInt = Field(default=32, description="The size of one artifact.")
    max_mib: PositiveInt = Field(default=1024, description="The size of all of one plugin's.")
    max_count: PositiveInt = Field(default=2000, description="How many each plugin may have.")
