"""What a person sees while a sync runs."""

import os
import termios
from contextlib import suppress

import pytest

from tests.support.program import missing_words
from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD


class Terminal:
    def __init__(self):
        self.screen_end, self.program_end = os.openpty()
        termios.tcsetwinsize(self.program_end, (24, 120))
        os.set_blocking(self.screen_end, False)
        self._shown = b""

    def text(self):
        with suppress(BlockingIOError):
            while piece := os.read(self.screen_end, 65536):
                self._shown += piece
        return self._shown.decode(errors="replace")

    def wait_for(self, *words):
        wait_for(lambda: not missing_words(self.text(), words), lambda: f"{words} in {self.text()[-2000:]!r}")


@pytest.fixture
def terminal(tailrace):
    tailrace.env["TERM"] = "xterm"
    terminal = Terminal()
    yield terminal
    os.close(terminal.screen_end)
    os.close(terminal.program_end)


def test_terminal_shows_progress_then_lag(pipeline, slow_copy, terminal):
    run = pipeline.start(terminal=terminal.program_end)
    terminal.wait_for("heavy", "%", "/s", "left|eta")
    slow_copy.lift()
    terminal.wait_for("lag")
    assert PASSWORD not in terminal.text()
    assert run.stdout == ""


def test_log_file_gets_plain_lines(shop):
    run = shop.sync()
    assert "items" in run.stderr or "shop" in run.stderr, run
    assert "\x1b" not in run.stderr
    assert run.stdout == ""


def test_transaction_that_holds_up_the_start_is_named(shop, source):
    (pid,) = source.session("early").run("BEGIN; DELETE FROM items WHERE id = 1; SELECT pg_backend_pid()")
    run = shop.start()
    wait_for(lambda: pid in run.stderr, lambda: f"process {pid} to be named:\n{run}")
    source.session("early").run("COMMIT")
    shop.wait_until_equal()
