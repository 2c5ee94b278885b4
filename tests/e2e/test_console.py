"""The web console, in Chromium, against the program and Postgres."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, expect

from tests.support.console import Console
from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.throttle import Throttle
from tests.support.wait import wait_for
from tools.servers.browser import chromium
from tools.servers.ports import Port

type Configuration = dict[str, Any]

HTML = '<img src="missing.png" onerror="alert(1)"><script>alert(2)</script><b>bold</b> &amp;'


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture
def console(browser: Browser, shop: Pipeline, tailrace: Tailrace) -> Iterator[Console]:
    with closing(Port()) as port, browser.new_context(reduced_motion="reduce") as context:
        driven = Console(tailrace, context.new_page(), port.number)
        yield driven
        assert driven.faults == []


@pytest.fixture
def mirrored(shop: Pipeline) -> Configuration:
    return {
        "sources": {"shop": {"url": shop.source_url}},
        "sinks": {"mirror": {"from": "shop", "url": shop.targets[0].url()}},
    }


def wait_until_streaming(console: Console) -> None:
    console.open()
    expect(console.heading).to_have_text("Everything is streaming")


def test_a_copy_is_watched_until_it_streams(console: Console, slow_copy: Throttle, mirrored: Configuration) -> None:
    mirrored["sources"]["shop"]["url"] = slow_copy.url
    console.serve(mirrored)
    console.page.goto(console.origin)
    expect(console.panel("Copies")).to_contain_text(re.compile(r"shop\.public\.heavy\d+% of about 2,000"))
    expect(console.node("shop")).to_contain_text("copying")

    slow_copy.lift()
    expect(console.heading).to_have_text("Everything is streaming")
    expect(console.panel("Copies")).to_be_hidden()
    expect(console.node("mirror")).to_contain_text("2 tables")
    expect(console.panel("Held at the sources").locator("strong")).to_have_text(re.compile(r"[\d.]+ \w*B"))

    console.page.get_by_role("slider", name="Rows captured over time").press("ArrowLeft")
    expect(console.panel("Rows captured")).to_contain_text(re.compile(r"/sat \d\d:\d\d:\d\d"))
    assert any(url.endswith(".woff2") for url in console.requests), "the font was not taken from the program"


def test_the_worst_sink_comes_first_with_its_remedy(
    console: Console, shop: Pipeline, mirrored: Configuration, tmp_path: Path
) -> None:
    for number in range(13):
        mirrored["sinks"][f"lake{number}"] = {"from": "shop", "url": f"parquet:{tmp_path}/lake{number}"}
    console.serve(mirrored)
    wait_until_streaming(console)
    expect(console.button("2 more, none needing attention")).to_be_visible()
    expect(console.node("mirror")).to_be_hidden()

    shop.targets[0].session().run("ALTER TABLE items ADD CONSTRAINT short CHECK (length(label) < 10)")
    shop.source.session().run("INSERT INTO items VALUES (11, 'far too long a label')")
    expect(console.heading).to_have_text("mirror needs attention")
    sinks = console.page.get_by_role("list", name="Fed by shop").get_by_role("link")
    expect(sinks.first).to_contain_text("mirror")
    expect(console.panel("Problems")).to_contain_text(re.compile(r"mirror.*short.*Fix \S+", re.S))

    console.button("Needs attention").click()
    expect(sinks).to_have_count(1)
    console.button("Needs attention").click()
    console.page.get_by_role("searchbox").fill("lake12")
    expect(sinks).to_have_text([re.compile("^lake12")])
    console.page.get_by_role("searchbox").fill("no such thing")
    expect(console.panel("Pipelines")).to_contain_text("Nothing matches")


def test_views_stand_between_their_inputs_and_sinks(console: Console, shop: Pipeline, mirrored: Configuration) -> None:
    page, source = console.page, shop.source.session()
    numbers = "select id, cast(substr(label, 6) as int) as n from items"
    mirrored["views"] = {
        "numbers": numbers,
        "total": "select sum(n) as n from numbers",
        "lenient": {"sql": numbers, "on_error": "park"},
    }
    mirrored["sinks"]["mirror"]["from"] = ["total"]
    console.serve(mirrored)
    wait_until_streaming(console)
    expect(page.locator("main")).to_contain_text("1 source · 3 views · 1 sink · 1 table")
    for feeder, fed in (("shop", "numbers"), ("numbers", "total"), ("total", "mirror")):
        expect(page.get_by_role("list", name=f"Fed by {feeder}").get_by_text(fed, exact=True)).to_be_visible()
    expect(console.node("views")).to_have_count(0)
    expect(console.node("numbers")).to_contain_text("10rows")

    source.run("UPDATE items SET label = 'item three' WHERE id = 3")
    expect(console.node("numbers")).to_contain_text(re.compile("a row fails.*stopped"))
    expect(console.node("total")).to_contain_text(re.compile("waits for view numbers.*waiting"))
    expect(console.node("lenient")).to_contain_text("1 parked9rows")
    expect(console.panel("Problems")).to_contain_text(re.compile("numbers.*three.*try_cast", re.S))

    console.node("lenient").click()
    expect(console.panel("SQL")).to_contain_text(f"on_error: park{numbers}")
    expect(console.panel("Operators")).to_contain_text("shop.public.items")
    expect(console.panel("Failing rows")).to_contain_text("three")
    expect(page.locator(".facts")).to_contain_text("Late rows0Parked rows1")
    expect(console.panel("Held at the source")).to_have_count(0)
    page.locator("main").get_by_role("link", name="Changes").click()
    expect(console.panel("Changes").locator(".badge").first).to_have_text("delete")


def test_a_row_that_holds_html_is_text_everywhere(console: Console, shop: Pipeline, mirrored: Configuration) -> None:
    page, source = console.page, shop.source.session()
    console.serve(mirrored)
    wait_until_streaming(console)
    source.run(f"UPDATE items SET label = '{HTML}' WHERE id = 3")
    markup = page.locator("main").locator("img, script, b:text('bold')")

    page.get_by_role("link", name="Changes").click()
    expect(console.compared("label")).to_have_text(["not sent", HTML])
    expect(markup).to_have_count(0)

    page.get_by_role("link", name="History", exact=True).click()
    expect(console.compared("label")).to_have_text(["item 3", HTML])
    expect(console.panel("Changes").locator(".badge")).to_have_text(["update", "read"])
    expect(markup).to_have_count(0)

    page.get_by_role("link", name="SQL").click()
    page.get_by_label("Query").fill("select label, null as nothing, 'NULL' as word from items where id = 3")
    page.keyboard.press("Control+Enter")
    expect(console.panel("Answer").locator("td")).to_have_text([HTML, "NULL", "NULL"])
    expect(console.panel("Answer").locator("td .value")).to_have_text([HTML, "NULL"])
    expect(markup).to_have_count(0)

    page.get_by_label("Query").fill("select * from no_such_table")
    console.button("Run").click()
    expect(page.get_by_role("alert")).to_contain_text("no_such_table")


def test_changes_are_paged_filtered_and_walked_by_keys(
    console: Console, shop: Pipeline, mirrored: Configuration
) -> None:
    page, source = console.page, shop.source.session()
    source.run("ALTER TABLE items REPLICA IDENTITY FULL")
    console.serve(mirrored)
    wait_until_streaming(console)
    source.run("INSERT INTO items SELECT n, 'new' FROM generate_series(11, 70) n")
    source.run("UPDATE items SET label = NULL WHERE id = 1")
    source.run("DELETE FROM items WHERE id = 2")

    console.open("#/changes/shop.public.items")
    changes = console.panel("Changes").get_by_role("listitem")
    expect(console.compared("label")).to_have_text(["item 2", ""])
    console.tab_to(changes.first.get_by_role("button"))
    page.keyboard.press("ArrowDown")
    expect(console.compared("label")).to_have_text(["item 1", "NULL"])
    expect(console.button("Follow")).to_have_attribute("aria-pressed", "false")
    console.button("Load older changes").click()
    expect(changes).to_have_count(72)

    page.get_by_label("where").fill("id = 1")
    page.keyboard.press("Enter")
    expect(changes.locator(".badge")).to_have_text(["update", "read"])
    page.get_by_label("where").fill("colour = 1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("colour")


def test_a_sink_is_paused_and_resumed_by_keyboard(console: Console, shop: Pipeline, mirrored: Configuration) -> None:
    keyboard = console.page.keyboard
    console.serve(mirrored)
    wait_until_streaming(console)
    keyboard.press("/")
    keyboard.type("mirror")
    console.tab_to(console.node("mirror"))
    keyboard.press("Enter")

    console.tab_to(console.button("Pause"))
    keyboard.press("Enter")
    question = console.page.get_by_role("dialog", name="Pause mirror?")
    expect(question).to_be_visible()
    keyboard.press("Escape")
    expect(console.button("Pause")).to_be_focused()
    assert not any(url.endswith("/pause") for url in console.requests)

    keyboard.press("Enter")
    console.tab_to(question.get_by_role("button", name="Pause"))
    keyboard.press("Enter")
    expect(console.heading).to_contain_text("paused")
    assert console.tailrace.status()["sinks"][0]["state"] == "paused"

    shop.source.session().run("INSERT INTO items VALUES (11, 'while paused')")
    expect(console.button("Resume")).to_be_focused()
    keyboard.press("Enter")
    expect(console.heading).to_contain_text("streaming")
    wait_for(lambda: not shop.differences(), "the resumed sink to catch up")


def test_verify_finds_a_wrong_row_and_a_snapshot_mends_it(
    console: Console, shop: Pipeline, mirrored: Configuration
) -> None:
    console.serve(mirrored)
    wait_until_streaming(console)
    shop.targets[0].session().run("UPDATE items SET label = 'wrong' WHERE id = 4")
    console.node("mirror").click()
    console.button("Verify").click()
    expect(console.panel("Verification")).to_contain_text("changed id=4 (in label)")

    console.panel("Tables").get_by_role("button", name="Snapshot").click()
    console.button("Start snapshot").click()
    wait_for(lambda: not shop.differences(), "the snapshot to mend the row")
    expect(console.panel("Tables")).to_contain_text("consistent")
    console.button("Verify").click()
    expect(console.panel("Verification")).to_contain_text("the copy is exact")


def test_a_token_is_asked_for_and_decides_what_can_be_done(
    console: Console, mirrored: Configuration, tmp_path: Path
) -> None:
    page = console.page
    tokens = {
        "--token-file": "admin-0123456789abcdef0123456789",
        "--read-token-file": "read-0123456789abcdef0123456789",
    }
    for flag, token in tokens.items():
        (tmp_path / flag).write_text(token)
    console.serve(mirrored, *(f"{flag}={tmp_path / flag}" for flag in tokens))

    def sign_in(token: str) -> None:
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{token}\n")

    console.open("#/sink/mirror")
    sign_in("mistyped")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    sign_in(tokens["--read-token-file"])
    expect(console.button("Pause")).to_be_disabled()
    page.reload()
    expect(page.get_by_text("This token is read-only")).to_be_visible()

    console.button("Sign out").click()
    sign_in(tokens["--token-file"])
    expect(console.button("Pause")).to_be_enabled()
    assert page.evaluate("localStorage.length") == 0
    assert not any(token in url for token in tokens.values() for url in console.requests)


def test_a_stopped_server_is_shown_and_found_again(console: Console, mirrored: Configuration) -> None:
    run = console.serve(mirrored)
    wait_until_streaming(console)
    console.node("mirror").click()
    run.stop()
    expect(console.page.get_by_role("alert")).to_contain_text("Disconnected")
    expect(console.panel("Tables")).to_contain_text("public.items")
    expect(console.button("Pause")).to_be_disabled()

    console.serve(mirrored)
    expect(console.page.get_by_role("alert")).to_be_hidden()
    expect(console.button("Pause")).to_be_enabled()


def test_an_empty_server_says_so_in_either_theme(console: Console) -> None:
    page = console.page
    console.serve({})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{console.origin}/console")
    expect(page.get_by_text("No pipelines yet")).to_be_visible()
    page.get_by_role("link", name="Changes").click()
    expect(page.get_by_text("No topics yet")).to_be_visible()

    def brightness() -> int:
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() < 64
    console.button("Use the light theme").click()
    page.reload()
    expect(console.button("Use the dark theme")).to_be_visible()
    assert brightness() > 192
