"""Other machines."""

from typing import Annotated, Final
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from plugbay_host.settings.table import Table

# A name or a label is one token of a NATS subject.
NAME_PATTERN: Final = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


def checked_url(url: str) -> str:
    """Raises ValueError, which never repeats the URL."""
    if "@" in url:
        raise ValueError("should hold no password, which others could read. Use .plugbay/nats.json")
    parts = urlsplit(url)
    if parts.scheme not in ("tls", "nats") or not parts.hostname or parts.port == 0:
        raise ValueError('should be like "tls://broker.example.com:4222"')
    return url


class ClusterSettings(Table):
    nats: Annotated[str, AfterValidator(checked_url)] | None = Field(
        default=None, description="The URL of the NATS broker through which workers join."
    )
    insecure: bool = Field(default=False, description="Accept a broker without authentication or TLS.")
    lease: float = Field(
        default=6.0, ge=0.5, description="Seconds after which a worker that is cut off stops its runners."
    )
