"""The status command."""

from tests.support.program import missing_words
from tests.support.wait import wait_for


def test_while_streaming(shop, source, tailrace):
    shop.start()
    shop.catch_up()
    source.run("INSERT INTO items (label) VALUES ('new')")
    status = shop.catch_up()
    (captured,), (sink,) = status["sources"], status["sinks"]

    assert (status["format"], status["running"]) == (1, True)
    assert status["disk_bytes"] >= captured["disk_bytes"] > 0
    assert (captured["name"], captured["state"], captured["error"]) == ("shop", "streaming", None)
    assert captured["warnings"] == []
    assert [(table["name"], table["state"]) for table in captured["tables"]] == [("public.items", "streaming")]
    assert (sink["name"], sink["source"], sink["state"], sink["error"]) == ("mirror", "shop", "streaming", None)
    assert [(table["name"], table["state"]) for table in sink["tables"]] == [("public.items", "consistent")]
    assert sink["offset"] == captured["log_end"] > 0
    assert (captured["rows"], sink["rows"]) == (11, 11)
    wait_for(lambda: tailrace.status()["sources"][0]["wal_held_bytes"] is not None, "the WAL held to be reported")

    run = tailrace.run("status").succeeds()
    assert not missing_words(run.stdout, ["shop", "mirror", "items", "streaming"]), run


def test_while_copying(pipeline, slow_copy, tailrace):
    pipeline.start()
    slow_copy.wait_for_copy()

    def copying():
        sources = tailrace.status()["sources"]
        return [(source["state"], table["state"]) for source in sources for table in source["tables"]]

    wait_for(lambda: copying() == [("copying", "copying")], lambda: f"the copy to show, not {copying()}")


def test_blocked_target_shows_lag(shop, source, target, tailrace):
    shop.start()
    shop.catch_up()
    target.session("blocker").run("BEGIN; LOCK TABLE items")
    source.run("DELETE FROM items")

    def lagging():
        (sink,) = tailrace.status()["sinks"]
        return sink["lag_entries"] > 0 and sink["lag_seconds"] > 0

    wait_for(lagging, "the lag to show")


def test_after_a_stop_and_after_a_kill(shop, tailrace):
    for end in ("stop", "kill"):
        run = shop.start()
        shop.catch_up()
        getattr(run, end)()
        status = tailrace.status()
        assert status["running"] is False
        assert [part["state"] for part in status["sources"] + status["sinks"]] == ["stopped", "stopped"], end
        assert not missing_words(tailrace.run("status").succeeds().stdout, ["shop", "mirror", "stopped"])


def test_keeps_the_error_that_stopped_a_source(shop, source, tailrace):
    shop.start()
    shop.catch_up()
    source.run("DROP PUBLICATION tailrace_shop")
    shop.last.fails("tailrace_shop")
    (captured,) = tailrace.status()["sources"]
    assert captured["state"] == "failed"
    assert "tailrace_shop" in captured["error"]["message"]
    assert captured["error"]["remedy"]
    assert captured["error"]["message"][:20] in tailrace.run("status").stdout


def test_data_directory_comes_from_the_environment(shop, tailrace):
    shop.sync()
    tailrace.env["TAILRACE_DATA"] = str(tailrace.data)
    assert "shop" in tailrace.spawn("status").succeeds().stdout
