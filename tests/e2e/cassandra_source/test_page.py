"""The commands of docs/cassandra.md."""

import shutil

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12

from tests.support.cassandra import wait_until_equal
from tests.support.certificate import KEYSTORE_PASSWORD
from tools.servers.postgres import PASSWORD


def test_a_folder_and_then_an_agent_over_tls(keyspace, orders, reader, certificate):
    check, from_folder, from_agents, agent = reader.commands("cassandra.md")
    reader.stand_ins |= {
        "cassandra://db1.example.com/shop?cdc_dir=/var/lib/cassandra/cdc_raw": keyspace.url(),
        "cassandra://db1.example.com/shop?agents=3": keyspace.url("agents=1"),
        "/var/lib/cassandra/cdc_raw": str(keyspace.nodes[0].cdc_dir),
        "shop": keyspace.name,
    }
    key = pkcs12.load_pkcs12(certificate[1].read_bytes(), KEYSTORE_PASSWORD.encode()).key
    reader.save("key.pem", key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode())
    reader.save("token", PASSWORD * 2)
    reader.tailrace.env["SSL_CERT_FILE"] = str(shutil.copy(certificate[0], reader.tailrace.folder / "cert.pem"))

    orders(1)
    reader.type(check)
    reader.type(from_folder)
    server = reader.type(from_agents)
    reader.type(agent)
    orders(2)
    wait_until_equal(keyspace, reader.database("dw", is_source=False), server, "orders")
