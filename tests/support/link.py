"""A link to a test server on loopback, from which one process at a time can be cut off."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tests.support.throttle import LOOPBACK, PIECE_BYTES


@dataclass(eq=False)
class _Connection:
    client_port: int
    flowing: threading.Event = field(default_factory=threading.Event)


def _ports_of(pid: int, peer_port: int) -> set[int]:
    """The local ports of a process's sockets to `peer_port`. Sockets to other peers may have the same local ports."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            held.add(os.readlink(descriptor))
    sockets = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]]
    ends = [[int(end.partition(":")[2], 16) for end in each[1:3]] for each in sockets if f"socket:[{each[9]}]" in held]
    return {local for local, peer in ends if peer == peer_port}


class Link:
    """Every client uses the same `port`, so that workers can be identical. They are told apart by their sockets."""

    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._connections: set[_Connection] = set()
        self._outcast: int | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def without(self, pid: int) -> Iterator[None]:
        """As when a network parts: neither end hears anything, not even a close, and all of it arrives afterwards."""
        with self._lock:
            self._outcast = pid
            ports = _ports_of(pid, self.port)
            for connection in self._connections:
                if connection.client_port in ports:
                    connection.flowing.clear()
        try:
            yield
        finally:
            with self._lock:
                self._outcast = None
                for connection in self._connections:
                    connection.flowing.set()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, (_, port) = self._listener.accept()
                threading.Thread(target=self._serve, args=(client, _Connection(port)), daemon=True).start()

    def _serve(self, client: socket.socket, connection: _Connection) -> None:
        with suppress(OSError), client, socket.socket() as server:
            with self._lock:
                self._connections.add(connection)
                if self._outcast is None or connection.client_port not in _ports_of(self._outcast, self.port):
                    connection.flowing.set()
            connection.flowing.wait()
            server.connect((LOOPBACK, self._server_port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=_carry, args=(server, client, connection.flowing), daemon=True)
            answers.start()
            _carry(client, server, connection.flowing)
            answers.join()
        with self._lock:
            self._connections.discard(connection)


def _carry(sender: socket.socket, receiver: socket.socket, flowing: threading.Event) -> None:
    with suppress(OSError):
        while piece := sender.recv(PIECE_BYTES):
            flowing.wait()
            receiver.sendall(piece)
    flowing.wait()
    for end in (sender, receiver):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
