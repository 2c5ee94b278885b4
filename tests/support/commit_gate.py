"""A link to a broker on loopback, at which Kafka transactions can be made to wait just before they end."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.throttle import LOOPBACK, Throttle

ADD_PARTITIONS, END_TRANSACTION = (24).to_bytes(2), (26).to_bytes(2)


class CommitGate(Throttle):
    def __init__(self, broker_port: int) -> None:
        super().__init__(f"kafka://{LOOPBACK}:{broker_port}")
        self.lift()
        self.address = f"{LOOPBACK}:{urlsplit(self.url).port}"
        self.waiting: set[str] = set()
        self._gates: dict[str, threading.Event] = {}

    def shut(self, topic: str) -> None:
        """For transactions that write there."""
        self._gates[topic] = threading.Event()

    def open(self, topic: str) -> None:
        self._gates.pop(topic).set()

    def _relay(self, sender: socket.socket, receiver: socket.socket, throttled: bool) -> None:
        if throttled:
            super()._relay(sender, receiver, True)
            return
        written: set[str] = set()
        with suppress(OSError), sender.makefile("rb") as requests:
            while size := requests.read(4):
                request = requests.read(int.from_bytes(size))
                for topic, gate in self._gates.copy().items():
                    if request.startswith(ADD_PARTITIONS) and topic.encode() in request:
                        written.add(topic)
                    if request.startswith(END_TRANSACTION) and topic in written:
                        self.waiting.add(topic)
                        gate.wait()
                receiver.sendall(size + request)
        with suppress(OSError):
            receiver.shutdown(socket.SHUT_RDWR)
