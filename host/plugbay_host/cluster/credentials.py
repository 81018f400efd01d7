"""What one machine needs to use the broker. It is kept where no plugin can read, or be granted to."""

import ssl
from pathlib import Path
from typing import Final, Self

from pydantic import BaseModel, Field, ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.settings.cluster import Name

FILE_NAME: Final = "nats.json"


class Credentials(BaseModel, extra="forbid"):
    user: Name
    password: str = Field(repr=False)
    # In PEM: the broker's own, or its authority's. Without one, the system's authorities count.
    certificate: str | None = Field(default=None, repr=False)
    labels: list[Name] = []

    @classmethod
    def of(cls, home: Home) -> Self | None:
        return cls.read(home.state / FILE_NAME)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            credentials = cls.model_validate_json(path.read_text("utf-8-sig"))
            credentials.trust()
        except FileNotFoundError:
            return None
        except ValidationError, UnicodeError, ssl.SSLError:
            # The cause could quote the password.
            raise PlugbayError(f"{path}: is not as `plugbay cluster init` wrote it. Copy it again.") from None
        return credentials

    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.certificate)
