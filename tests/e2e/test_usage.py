"""Help, and misuse of the command line."""

import json

import pytest


@pytest.mark.parametrize("command", ["", "sync", "check", "status", "drop"])
def test_help_has_examples(tailrace, command):
    run = tailrace.spawn(*command.split(), "--help").succeeds()
    _, heading, examples = run.stdout.lower().partition("example")
    assert heading, run
    assert f"tailrace {command}" in examples, run


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--frobnicate"], "--frobnicate"),
        (["--keyless", "maybe"], "--keyless"),
        (["--schema", "most"], "full"),
        (["--slot", "No Slot"], "--slot"),
        (["--chunk-size", "0"], "--chunk-size"),
        (["--signal-table", "signals_*"], "one table"),
        (["--tables", '"unclosed'], "unclosed"),
        (["--retain-size", "plenty"], "plenty"),
        (["--retain-age", "ages"], "ages"),
        (["gopher://127.0.0.1/"], "postgres://"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_exits_2(tailrace, closed_port, flags, word):
    tailrace.run("sync", f"postgres://app@127.0.0.1:{closed_port}/shop", *flags).fails(word, code=2)
    assert not tailrace.data.exists()


def test_sync_needs_a_source(tailrace):
    tailrace.run("sync").fails("source", code=2)


ONLY_SOURCES = [
    "sqlite:other.db",
    "cassandra://127.0.0.1:1/shop?agents=1",
    "dynamodb://here-1?endpoint=http://127.0.0.1:1",
]
ONLY_TARGETS = [
    "w.duckdb",
    "duckdb:w.duckdb",
    "parquet:log",
    "iceberg:lake",
    "nats://127.0.0.1:1",
    "http://127.0.0.1:1/",
]


@pytest.mark.parametrize("address", ONLY_SOURCES)
def test_a_source_is_refused_as_a_target(tailrace, address):
    for command in ("sync", "check"):
        tailrace.run(command, "sqlite:shop.db", address).fails("but not a target", code=2)
    file = tailrace.folder / "shop.yaml"
    file.write_text(f"sources:\n  shop: {{url: 'sqlite:shop.db'}}\nsinks:\n  copy: {{from: shop, url: '{address}'}}\n")
    tailrace.run("check", str(file), "--offline").fails("shop.yaml:4", "but not a target", code=2)
    tailrace.run("run", str(file), "--once").fails("shop.yaml:4", "but not a target", code=2)
    assert not tailrace.data.exists()


@pytest.mark.parametrize("address", ONLY_TARGETS)
def test_a_target_is_refused_as_a_source(tailrace, address):
    tailrace.run("check", address, "other.duckdb").fails("but not a source", code=2)
    file = tailrace.folder / "shop.yaml"
    file.write_text(f"sources:\n  shop: {{url: '{address}'}}\n")
    tailrace.run("check", str(file), "--offline").fails("shop.yaml:2", "but not a source", code=2)


@pytest.mark.parametrize(("part", "url"), [("Source", "parquet:log"), ("Sink", "sqlite:shop.db")])
def test_a_connector_is_refused_an_address_of_the_other_part(tailrace, part, url):
    file = tailrace.folder / "shop.json"
    file.write_text(json.dumps({"name": "shop", "config": {"connector.class": f"tailrace.{part}", "url": url}}))
    tailrace.run("check", str(file), "--offline").fails("but not a", code=2)


def test_an_unknown_address_is_named_by_its_scheme_alone(tailrace):
    run = tailrace.run("check", "sqlite:shop.db", "oracle://app:hush@127.0.0.1/shop").fails("oracle://", code=2)
    assert "hush" not in run.output
