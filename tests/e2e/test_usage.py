"""Help, and misuse of the command line."""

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
