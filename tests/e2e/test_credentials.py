"""Ways to give a password, and that none is ever printed. The tailrace fixture searches all output for `secrets`."""

import os
import shutil
import subprocess

import pytest

from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD

LEFT, RIGHT = "Hush4left", "Hush4right"

# Where a slip makes part of the password read as the host, hostaddr still keeps the attempt on loopback.
UNUSABLE = {
    "query": "postgres://app@{at}/shop?password={left}",
    "key_password": "postgres://app@{at}/shop?sslpassword={left}",
    "unknown_option": "postgres://app:{left}@{at}/shop?nonsense=1",
    "bad_escape": "postgres://app:{left}%zz{right}@{at}/shop",
    "bad_port": "postgres://app:{left}@127.0.0.1:port/shop",
    "open_bracket": "postgres://app:{left}@[::1/shop",
    "bad_scheme": "postgress://app:{left}@{at}/shop",
    "no_scheme": "app:{left}@{at}/shop",
    "raw_at_sign": "postgres://app:{left}@{right}@{at}/shop?hostaddr=127.0.0.1",
    "raw_slash": "postgres://app:{left}/{right}@{at}/shop?hostaddr=127.0.0.1",
    "keywords": "host=127.0.0.1 port={port} password={left}",
}


@pytest.fixture(autouse=True)
def libpq_defaults_lead_nowhere(tailrace, closed_port):
    tailrace.env |= {"PGHOST": "127.0.0.1", "PGPORT": str(closed_port)}


@pytest.mark.parametrize("form", UNUSABLE)
def test_unusable_address_does_not_show_its_password(tailrace, closed_port, form):
    address = UNUSABLE[form].format(at=f"127.0.0.1:{closed_port}", port=closed_port, left=LEFT, right=RIGHT)
    for arguments in (["sync"], ["check"], ["check", "--sql"]):
        run = tailrace.run(*arguments, address)
        assert run.wait() in (1, 2), run
        assert run.output, run
        assert LEFT not in run.output and RIGHT not in run.output, run


@pytest.mark.parametrize("command", ["status", "drop"])
def test_address_given_by_mistake_does_not_show_its_password(tailrace, closed_port, command):
    run = tailrace.run(command, f"postgres://app:{LEFT}@127.0.0.1:{closed_port}/shop")
    assert run.wait() != 0, run
    assert LEFT not in run.output, run


def test_password_with_reserved_characters(shop, source, tailrace):
    password = f"{LEFT}@:/?#% \\{RIGHT}"
    tailrace.secrets += [LEFT, RIGHT]
    source.run(f"ALTER ROLE app PASSWORD '{password}'")
    shop.source_url = source.url(password=password)
    shop.sync()
    shop.expect_equal()
    tailrace.run("status").succeeds()
    assert str(source.server.port) in tailrace.status()["sources"][0]["address"]


def test_password_file(shop, source, target, tailrace):
    password_file = tailrace.folder / ".pgpass"
    password_file.write_text("".join(f"127.0.0.1:{end.server.port}:*:*:{PASSWORD}\n" for end in (source, target)))
    password_file.chmod(0o600)
    tailrace.run("sync", "--once", *(end.url().replace(f":{PASSWORD}", "") for end in (source, target))).succeeds()
    shop.expect_equal()


def test_service_file(shop, source, target, tailrace):
    services = tailrace.folder / "services"
    services.write_text(
        "".join(
            f"[{name}]\nhost=127.0.0.1\nport={end.server.port}\ndbname={end.name}\nuser={end.role}\npassword={PASSWORD}\n"
            for name, end in (("from", source), ("to", target))
        )
    )
    tailrace.env["PGSERVICEFILE"] = str(services)
    tailrace.run("sync", "--once", "postgres:///?service=from", "postgres:///?service=to").succeeds()
    shop.expect_equal()
    assert tailrace.status()["sources"][0]["name"] == "shop"


def turn_on_tls(database):
    """Returns the server's self-signed certificate."""
    server = database.server
    key, certificate = server.data_dir / "server.key", server.data_dir / "server.crt"
    openssl = shutil.which("openssl", path=f"{server.bin_dir}{os.pathsep}{os.environ['PATH']}")
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=127.0.0.1"
    subprocess.run([openssl, *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    key.chmod(0o600)
    for path in (key, certificate):
        os.chown(path, server.data_dir.stat().st_uid, -1)
    database.admin("ALTER SYSTEM SET ssl = on")
    database.admin("SELECT pg_reload_conf()")
    wait_for(lambda: database.admin("SHOW ssl") == ["on"], "TLS to be on")
    return certificate


def test_tls(shop, source):
    shop.source_url = f"{source.url()}?sslmode=require"
    shop.sync_fails("SSL|TLS")

    shop.source_url = f"{source.url()}?sslmode=verify-full&sslrootcert={turn_on_tls(source)}"
    shop.start()
    shop.catch_up()
    # Rows that TLS has read ahead are no longer in the socket, where a poll would find them.
    source.run("INSERT INTO items (label) SELECT big() FROM generate_series(1, 100)")
    shop.wait_until_equal()
    encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = "
    assert source.admin(encrypted + "'tailrace'") == ["t"]
