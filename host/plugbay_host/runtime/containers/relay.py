"""A program that runs in a container's network, and carries the host's connections to its port.

Its arguments are a listening socket's descriptor and that port. It ends when its standard input closes.
"""

import socket
import sys
from contextlib import suppress
from threading import Thread


def _carry(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _serve(host: socket.socket, port: int) -> None:
    with host, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        answers = Thread(target=_carry, args=(server, host), daemon=True)
        answers.start()
        _carry(host, server)
        with suppress(OSError):  # The host has gone, so a server that never answers must not keep a thread.
            server.shutdown(socket.SHUT_RD)
        answers.join()


def _accept(listener: socket.socket, port: int) -> None:
    while True:
        Thread(target=_serve, args=(listener.accept()[0], port), daemon=True).start()


if __name__ == "__main__":
    descriptor, port = map(int, sys.argv[1:])
    Thread(target=_accept, args=(socket.socket(fileno=descriptor), port), daemon=True).start()
    sys.stdout.write("ready")
    sys.stdout.flush()
    sys.stdin.read()
