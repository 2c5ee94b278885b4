"""A throw-away Kafka broker."""

import subprocess
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tools.servers import installs
from tools.servers.background_server import LOOPBACK, BackgroundServer
from tools.servers.ports import Port

# Tests last too short a time for the second compiler to pay. Benchmarks give their own.
QUICK_START = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xverify:none")


def java(folder: Path, options: tuple[str, ...]) -> list[str | Path]:
    """Up to the name of a class of Kafka's."""
    quiet = ("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-XX:-UsePerfData")
    return [installs.java(), *options, *quiet, f"-Djava.io.tmpdir={folder}", "-cp", f"{installs.kafka_jars()}/*"]


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


@dataclass(frozen=True)
class Listener:
    """A second way in, named OUTER. Its clients are told to come to `advertised`, which may be a relay."""

    port: int
    advertised: str
    protocol: str = "PLAINTEXT"


class KafkaBroker(BackgroundServer):
    """Its own controller, unless it `joins` one. New topics have three partitions, so a wrong partitioner shows."""

    def __init__(
        self,
        java_options: tuple[str, ...] = QUICK_START,
        outer: Listener | None = None,
        settings: Mapping[str, object] | None = None,
        joins: "KafkaBroker | None" = None,
    ) -> None:
        self._controller = joins or self
        self._java_options = java_options
        self._outer = outer
        self._settings = settings or {}

    def __enter__(self) -> Self:
        with closing(Port()) as controller:
            self._controller_port = controller.number
            return super().__enter__()

    @property
    def bootstrap(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def command(self, folder: Path) -> list[str | Path]:
        controller = f"{LOOPBACK}:{self._controller._controller_port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "log.dirs": folder / "data",
            "num.partitions": 3,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "metadata.max.idle.interval.ms": 0,  # Or else it writes an empty record twice a second.
            # A killed broker may not come back until its session has ended.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
        }
        if self._controller is not self:
            settings |= {"process.roles": "broker", "node.id": self.port, "listeners": f"PLAINTEXT://{self.bootstrap}"}
        if outer := self._outer:
            settings |= {
                "listeners": f"{settings['listeners']},OUTER://{LOOPBACK}:{outer.port}",
                "advertised.listeners": f"PLAINTEXT://{self.bootstrap},OUTER://{outer.advertised}",
                "listener.security.protocol.map": f"PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTER:{outer.protocol}",
            }
        file = write_properties(folder / "broker.properties", {**settings, **self._settings})
        if not (folder / "data").exists():
            cluster_id = f"tailrace{self._controller.port:013}A"
            formatter = ["kafka.tools.StorageTool", "format", "--cluster-id", cluster_id, "--config"]
            subprocess.run([*java(folder, QUICK_START), *formatter, file], check=True, capture_output=True)
        # Its only word that it is ready.
        announce = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
        self._starts = self.log().count("Kafka Server started")
        return [*java(folder, (*self._java_options, announce)), "kafka.Kafka", file]

    def variables(self) -> dict[str, str]:
        return {}

    def is_ready(self) -> bool:
        return self.log().count("Kafka Server started") > self._starts
