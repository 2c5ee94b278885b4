"""Cleans up after a process that was killed before it could."""

import signal
import subprocess
from pathlib import Path

# The pipe closes when its owner exits, however that happens. PR_SET_PDEATHSIG will not do: it fires when the
# *thread* that started the server ends, and it removes no files.
_SCRIPT = """
while read -r line; do pid=$line; done
if [ -n "$pid" ] && kill -s "$2" "$pid"; then
    tries=100
    while [ $((tries -= 1)) -gt 0 ] && kill -0 "$pid"; do sleep 0.1; done
fi
rm -rf -- "$1"
"""


class Watchdog:
    """On close(), or on this process's death, sends `stop` to the server it watches and removes `folder`."""

    def __init__(self, folder: Path, stop: signal.Signals) -> None:
        self._process = subprocess.Popen(
            ["sh", "-c", _SCRIPT, "watchdog", folder, stop.name.removeprefix("SIG")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": "/usr/bin:/bin"},
            start_new_session=True,
        )

    def watch(self, pid: int | None) -> None:
        """Call with None once the server has ended, since its id may be used again."""
        assert self._process.stdin
        self._process.stdin.write(f"{pid or ''}\n".encode())
        self._process.stdin.flush()

    def close(self) -> None:
        self._process.communicate()
