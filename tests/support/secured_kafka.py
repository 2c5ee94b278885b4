"""A broker with a second listener that wants TLS and a login, and whose users have only the rights they are given."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.support.certificate import KEYSTORE_PASSWORD, write_certificate
from tests.support.kafka import Kafka
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.kafka import KafkaBroker, Listener
from tools.servers.ports import Port

KAFKA_PASSWORD = "n0t/for@the eyes"

type Rights = Mapping[str, Sequence[str]]  # The operations for each type of resource.


class SecuredKafka(Kafka):
    """The test's own clients use the plain listener, and may do anything."""

    def __init__(self, broker: KafkaBroker, port: int, certificate: Path) -> None:
        super().__init__(broker)
        self.admin = AdminClient(self.settings)
        # The certificate is for that name. The broker gives it out too.
        self.bootstrap = f"localhost:{port}"
        self.certificate = certificate

    def new_user(self) -> str:
        user = f"u{uuid.uuid4().hex[:8]}"
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        login = UserScramCredentialUpsertion(user, scram, KAFKA_PASSWORD.encode())
        self.admin.alter_user_scram_credentials([login])[user].result()
        return user

    def grant(self, user: str, prefix: str, rights: Rights) -> None:
        bindings = [
            AclBinding(
                ResourceType[kind],
                prefix,
                ResourcePatternType.PREFIXED,
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for kind, operations in rights.items()
            for operation in operations
        ]
        for each in self.admin.create_acls(bindings).values():
            each.result()

    def wait_until_in_force(self) -> None:
        """The controller answers before the broker has heard. It hears in order, so a later topic tells."""
        marker = f"marker-{uuid.uuid4().hex}"
        self.create(marker, 1)
        wait_for(lambda: marker in self.admin.list_topics(timeout=DEADLINE_SECONDS).topics, "the broker to catch up")

    def login(self, user: str, password: str = KAFKA_PASSWORD) -> str:
        settings = f"sasl.mechanism=SCRAM-SHA-512&ssl.ca.location={self.certificate}"
        return f"kafka://{user}:{quote(password, safe='')}@{self.bootstrap}?{settings}"

    def address(self, user: str, cluster: str, password: str = KAFKA_PASSWORD) -> str:
        return self.login(user, password).replace("?", f"?cluster={cluster}&")


@contextmanager
def secured_kafka(folder: Path) -> Iterator[SecuredKafka]:
    certificate, keystore = write_certificate(folder)
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "listener.name.outer.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.outer.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": keystore,
        "ssl.keystore.password": KEYSTORE_PASSWORD,
    }
    with (
        closing(Port()) as port,
        KafkaBroker(outer=Listener(port.number, f"localhost:{port.number}", "SASL_SSL"), settings=settings) as broker,
    ):
        yield SecuredKafka(broker, port.number, certificate)
