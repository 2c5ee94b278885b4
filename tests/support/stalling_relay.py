"""A link on loopback whose replication streams can be made to stall, while other connections go on."""

import socket
from contextlib import suppress
from typing import Literal

from tests.support.throttle import Throttle

type Stall = Literal["silent", "standing still"]

HEADER_BYTES = 5
COPY_BOTH = b"W"
KEEPALIVE = b"k"


class StallingRelay(Throttle):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.url += "?sslmode=disable&gssencmode=disable"
        self.streams = 0
        self._stalls: dict[int, Stall] = {}

    def stall(self, how: Stall) -> None:
        """Affects the latest stream. One that is standing still repeats an old keepalive in place of each new one."""
        self._stalls[self.streams] = how

    def _relay(self, sender: socket.socket, receiver: socket.socket, throttled: bool) -> None:
        if not throttled:
            super()._relay(sender, receiver, False)
            return
        stream = -1
        keepalive = b""
        with suppress(OSError), sender.makefile("rb") as answers:
            while len(header := answers.read(HEADER_BYTES)) == HEADER_BYTES:
                body = answers.read(int.from_bytes(header[1:]) - 4)
                if header.startswith(COPY_BOTH):
                    stream = self.streams = self.streams + 1
                is_keepalive = stream > 0 and body.startswith(KEEPALIVE)
                if stream not in self._stalls:
                    keepalive = header + body if is_keepalive else keepalive
                    receiver.sendall(header + body)
                elif self._stalls[stream] == "standing still" and is_keepalive:
                    receiver.sendall(keepalive)
        with suppress(OSError):
            receiver.shutdown(socket.SHUT_RDWR)
