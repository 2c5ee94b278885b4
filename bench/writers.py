"""A steady load on the source, which the probes make up to 1,000 transactions a second."""

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from bench import probe
from bench.servers import Servers

_TRANSACTIONS_PER_SECOND = 1000
_LONGEST_SECONDS = 86_400


@contextmanager
def steady_writes(servers: Servers, script: str) -> Iterator[None]:
    """Has pgbench repeat `script` around the block, and fails if it fell short of its rate."""
    rate = _TRANSACTIONS_PER_SECOND - probe.PROBES_PER_SECOND
    flags = ("--no-vacuum", "--protocol=prepared", "--client=8", f"--rate={rate}", f"--time={_LONGEST_SECONDS}")
    command = servers.tool("pgbench", *flags, "--file=-", servers.source.url())
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as pgbench:
        assert pgbench.stdin and pgbench.stdout
        with pgbench.stdin:
            pgbench.stdin.write(script)
        try:
            yield
        finally:
            pgbench.send_signal(signal.SIGALRM)  # Its time is up, so it reports and ends.
        output = pgbench.stdout.read()
    if pgbench.returncode != 0:
        raise RuntimeError(f"pgbench failed:\n{output}")
    [achieved] = re.findall(r"^tps = ([\d.]+)", output, re.MULTILINE)
    if float(achieved) < 0.9 * rate:
        raise RuntimeError(f"the source managed only {float(achieved):.0f} of {rate} transactions a second")
