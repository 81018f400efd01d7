"""The port of the API."""

import os
import socket

from plugbay_host.errors import PlugbayError


def listen_on(port: int) -> socket.socket:
    """Apart from `serving`, so that a busy port is found before any plugin starts."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PlugbayError(
            f"Cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno or 0)}. "
            "If Plugbay is not running there already, choose another port with --port (0 picks a free one)."
        ) from error
