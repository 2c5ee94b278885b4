"""Loopback ports for throw-away servers."""

import errno
import random
import socket
from pathlib import Path


class Port:
    """A free port, which no other Port in any process takes until close(), even while its server restarts."""

    def __init__(self) -> None:
        while True:
            self.number = random.SystemRandom().choice(_candidates())
            # Holding the UDP port of the same number is the claim; it leaves the TCP port to the server.
            self._claim = socket.socket(type=socket.SOCK_DGRAM)
            try:
                self._claim.bind(("127.0.0.1", self.number))
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", self.number))
                return
            except OSError as error:
                self._claim.close()
                if error.errno != errno.EADDRINUSE:
                    raise

    def close(self) -> None:
        self._claim.close()


def _candidates() -> range:
    """Below the ports that the kernel hands to clients, one of which could take a stopped server's."""
    first_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    return range(15000, max(first_ephemeral, 20000))
