"""The drop command."""


def names(tailrace):
    status = tailrace.status()
    return [part["name"] for part in status["sources"] + status["sinks"]]


def test_sink_goes_and_its_rows_stay(shop, source, tailrace):
    shop.sync()
    tailrace.run("drop", "mirror", "--yes").succeeds()
    assert names(tailrace) == ["shop"]
    assert source.footprint() == ["tailrace_shop", "tailrace_shop"]
    shop.expect_equal()


def test_source_goes_with_its_slot_publications_and_log(shop, source, tailrace, new_target):
    source.run("CREATE TABLE visits (page text)")
    shop.flags = ["--keyless", "insert-only"]
    shop.sync()
    tailrace.run("drop", "shop", "--yes").succeeds()
    assert names(tailrace) == []
    assert source.footprint() == []
    assert tailrace.segments() == []
    shop.expect_equal()

    shop.targets = [new_target("second")]
    shop.sync()
    shop.expect_equal()


def test_source_whose_slot_is_gone_already(shop, source, tailrace):
    shop.sync()
    source.drop_slots()
    tailrace.run("drop", "shop", "--yes").succeeds()
    assert names(tailrace) == []
    assert source.footprint() == []


def test_without_consent_it_only_says_what_would_be_lost(shop, source, tailrace):
    shop.sync()
    tailrace.run("drop", "shop").fails("tailrace_shop", "--yes", code=2)
    tailrace.run("drop", "mirror").fails("mirror", "--yes", code=2)
    tailrace.run("drop", "nobody", "--yes").fails("nobody", code=2)
    assert names(tailrace) == ["shop", "mirror"]
    assert source.footprint() == ["tailrace_shop", "tailrace_shop"]


def test_is_handed_to_a_running_sync(shop, source, tailrace):
    run = shop.start()
    shop.catch_up()
    tailrace.run("drop", "shop", "--yes").succeeds()
    run.succeeds()
    assert not source.footprint()
    assert not tailrace.segments()
