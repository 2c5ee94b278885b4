"""Throw-away Cassandra nodes."""

import json
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from tools.servers import installs
from tools.servers.background_server import LOOPBACK, BackgroundServer
from tools.servers.ports import Port

RELEASES = ("4.1", "5.0")

# Tests last too short a time for the second compiler to pay. Benchmarks give their own.
QUICK_START = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xverify:none")

_OPENED = {
    "java.base": (
        *("java.io", "java.lang", "java.lang.reflect", "java.math", "java.nio", "java.util"),
        *("jdk.internal.misc", "jdk.internal.ref", "sun.nio.ch"),
    ),
    "java.rmi": ("sun.rmi.registry", "sun.rmi.server"),
    "java.management.rmi": ("com.sun.jmx.remote.internal.rmi",),
    "jdk.management": ("com.sun.management.internal",),
}
_LOGGING = """\
<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d{HH:mm:ss} %level %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>
"""


class CassandraNode(BackgroundServer):
    """It acknowledges a write once that is within an index's reach, unless `settings` say otherwise."""

    def __init__(
        self,
        release: str,
        settings: Mapping[str, object] = {},
        java_options: tuple[str, ...] = QUICK_START,
        host: str = LOOPBACK,
    ) -> None:
        self.release = release
        self.host = host
        self.settings = dict(settings)
        self._java_options = java_options

    def __enter__(self) -> Self:
        self._management = Port()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._management.close()

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def cdc_dir(self) -> Path:
        return self._folder / "cdc_raw"

    def java(self, options: tuple[str, ...]) -> list[str | Path]:
        """Up to the name of a class that uses this node's files."""
        jars = installs.cassandra_jars(self.release)
        properties = {
            "cassandra.config": (self._folder / "cassandra.yaml").as_uri(),
            "cassandra.storagedir": self._folder,
            "cassandra-foreground": "yes",
            "cassandra.skip_wait_for_gossip_to_settle": 0,
            "cassandra.superuser_setup_delay_ms": 0,
            "cassandra.auth_bcrypt_gensalt_log2_rounds": 4,
            "cassandra.ring_delay_ms": 1000,
            # Or a node that starts must hear from a seed within twice that, which a busy machine misses.
            "cassandra.allow_unsafe_join": "true",
            "cassandra.consistent.rangemovement": "false",
            "cassandra.unsafesystem": "true",  # The tests crash processes, never the machine.
            "cassandra.test.flush_local_schema_changes": "false",
            "logback.configurationFile": self._folder / "logback.xml",
            "java.io.tmpdir": self._folder,
            "java.net.preferIPv4Stack": "true",
        }
        return [
            installs.cassandra_java(),
            *options,
            "-XX:-UsePerfData",
            f"-javaagent:{next(jars.glob('jamm-*.jar'))}",
            *(f"--add-opens={module}/{each}=ALL-UNNAMED" for module, packages in _OPENED.items() for each in packages),
            *(f"-D{name}={value}" for name, value in properties.items()),
            *("-cp", f"{jars}/*"),
        ]

    def command(self, folder: Path) -> list[str | Path]:
        settings: dict[str, object] = {
            "cluster_name": "tailrace",
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "num_tokens": 4,
            "auto_bootstrap": False,
            "auto_snapshot": False,
            "listen_address": self.host,
            "rpc_address": self.host,
            "native_transport_port": self.port,
            "cdc_enabled": True,
            "commitlog_sync": "batch",
            "commitlog_segment_size": "1MiB",
            "cdc_total_space": "1024MiB",
            "cdc_raw_directory": str(self.cdc_dir),
            "commitlog_directory": str(folder / "commitlog"),
            **{f"{kind}_request_timeout": "30s" for kind in ("read", "range", "write", "counter_write")},
            "cas_contention_timeout": "30s",
            "request_timeout": "60s",
        }
        if self.release == "5.0":
            settings["storage_compatibility_mode"] = "NONE"
        # JSON is YAML too.
        (folder / "cassandra.yaml").write_text(json.dumps(settings | self.settings))
        (folder / "logback.xml").write_text(_LOGGING)
        # It listens for nodetool on loopback alone.
        management = f"-Dcassandra.jmx.local.port={self._management.number}"
        return [*self.java((*self._java_options, management)), "org.apache.cassandra.service.CassandraDaemon"]

    def variables(self) -> dict[str, str]:
        return {}

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def nodetool(self, *arguments: str) -> str:
        tool = ["org.apache.cassandra.tools.NodeTool", "-h", LOOPBACK, "-p", str(self._management.number)]
        return subprocess.check_output([*self.java(QUICK_START), *tool, *arguments], text=True, cwd=self._folder)

    def stop(self) -> None:
        """It writes all out first."""
        assert self._process
        self._process.terminate()
        self._process.wait()
        self.kill()


@contextmanager
def cluster(
    release: str,
    size: int = 1,
    settings: Mapping[str, object] = {},
    java_options: tuple[str, ...] = QUICK_START,
    own_settings: Sequence[Mapping[str, object]] = (),
) -> Iterator[list[CassandraNode]]:
    """On 127.0.0.1, 127.0.0.2 and so on."""
    with ExitStack() as stack:
        gossip = stack.enter_context(closing(Port())).number
        seeds = {"class_name": "org.apache.cassandra.locator.SimpleSeedProvider"}
        shared = {
            "storage_port": gossip,
            "seed_provider": [seeds | {"parameters": [{"seeds": f"{LOOPBACK}:{gossip}"}]}],
        }
        yield [
            stack.enter_context(
                CassandraNode(release, {**shared, **settings, **own}, java_options, f"127.0.0.{number}")
            )
            for number, own in enumerate(own_settings or [{}] * size, 1)
        ]
