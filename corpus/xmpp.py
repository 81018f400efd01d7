"""Debian's prosody on loopback, and a user who chats on it."""

import asyncio
import base64
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Final
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from kit import eventually

PORT: Final = 5222
PASSWORD: Final = "loopback"
BOT: Final = "bot@localhost"

_STREAM: Final = (
    "<stream:stream to='localhost' version='1.0' xmlns='jabber:client' "
    "xmlns:stream='http://etherx.jabber.org/streams'>"
)
_CONFIG: Final = f"""
data_path = "."
certificates = "."
interfaces = {{ "127.0.0.1" }}
c2s_ports = {{ {PORT} }}
modules_enabled = {{ "roster", "saslauth", "tls", "ping" }}
modules_disabled = {{ "s2s" }}
c2s_require_encryption = false
allow_unencrypted_plain_auth = true
authentication = "internal_plain"
log = {{ warn = "prosody.log" }}
VirtualHost "localhost"
ssl = {{ key = "localhost.key", certificate = "localhost.crt" }}
"""
_CERTIFY: Final = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout localhost.key"


@asynccontextmanager
async def prosody(folder: Path) -> AsyncIterator[None]:
    """With the accounts `bot` and `user`, and STARTTLS on a self-signed certificate."""
    folder.mkdir()
    (config := folder / "prosody.cfg.lua").write_text(_CONFIG.replace('"."', f'"{folder}"'))
    register = ["prosodyctl", "--config", str(config), "register"]
    accounts = ([*register, name, "localhost", PASSWORD] for name in ("bot", "user"))
    for command in ([*_CERTIFY.split(), "-out", "localhost.crt"], *accounts):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with subprocess.Popen(
        ["prosody", "--config", config, "-F"], cwd=folder, stdout=subprocess.DEVNULL
    ) as server:
        try:
            await eventually(_listening)
            yield
        finally:
            server.kill()


def _listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


class User:
    async def log_in(self) -> None:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", PORT)
        secret = base64.b64encode(f"\0user\0{PASSWORD}".encode()).decode()
        await self._exchange(_STREAM, "</stream:features>")
        sasl = "urn:ietf:params:xml:ns:xmpp-sasl"
        await self._exchange(f"<auth xmlns='{sasl}' mechanism='PLAIN'>{secret}</auth>", "<success")
        await self._exchange(_STREAM, "</stream:features>")
        bind = "<bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/>"
        await self._exchange(f"<iq type='set' id='bind'>{bind}</iq><presence/>", "</iq>")

    async def ask(self, text: str) -> str:
        message = f"<message to='{BOT}' type='chat'><body>{escape(text)}</body></message>"
        received = await self._exchange(message, "</message>")
        stanza = ElementTree.fromstring(received[received.rindex("<message") :])
        return stanza.findtext("body", "")

    def close(self) -> None:
        self._writer.close()

    async def _exchange(self, xml: str, until: str) -> str:
        self._writer.write(xml.encode())
        return (await asyncio.wait_for(self._reader.readuntil(until.encode()), 30)).decode()
