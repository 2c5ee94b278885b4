"""Shell completion, typed at a real bash."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.support.program import DEFAULT_PROGRAM
from tests.support.syntax import commands
from tests.support.wait import DEADLINE_SECONDS

COMPLETED = {
    "syn": "sync ",
    "sync postgres://cdc@db/shop --retain-a": "sync postgres://cdc@db/shop --retain-age ",
    "views mi": "views migrate ",
    "views migrate --dr": "views migrate --dry-run ",
    "--data sync stat": "--data sync status ",
    "--data=sync stat": "--data=sync status ",
    "completion z": "completion zsh ",
    "run --once pipel": "run --once pipelines.yaml ",
    "views --data mi": "views --data mine/",
    "status --retain-a": "status --retain-a",
}


def test_tab_completes_commands_options_and_files(tailrace):
    folder = tailrace.folder
    (folder / "mine").mkdir()
    (folder / "pipelines.yaml").touch()
    (folder / "tailrace").symlink_to(Path(os.environ.get("TAILRACE_BIN", DEFAULT_PROGRAM)).absolute())
    # Ctrl-T writes the line down and clears it, so nothing that was typed is run.
    (folder / "rc").write_text(r"""
        eval "$(tailrace completion bash)"
        bind -x '"\C-t": echo "$READLINE_LINE" >> lines; READLINE_LINE='
    """)
    keyboard, terminal = pty.openpty()
    env = {**tailrace.env, "PATH": f"{folder}:{os.defpath}", "TERM": "dumb", "INPUTRC": os.devnull}
    command = ["bash", "--noprofile", "--rcfile", "rc", "-i"]
    shown = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **shown) as bash:
        try:
            os.write(keyboard, "".join([*(f"tailrace {typed}\t\x14" for typed in COMPLETED), "exit\n"]).encode())
            bash.wait(DEADLINE_SECONDS)
        finally:
            bash.kill()
            os.close(keyboard)
            os.close(terminal)
    assert (folder / "lines").read_text().splitlines() == [f"tailrace {line}" for line in COMPLETED.values()]


@pytest.mark.parametrize("name", ["", "sync", "views migrate"])
def test_all_that_the_help_lists_is_offered(tailrace, name):
    def offered(begun):
        printed = tailrace.spawn("__complete", *name.split(), begun).succeeds().stdout
        return {line.partition("\t")[0] for line in printed.splitlines()}

    command = commands()[name]
    assert offered("") == set(command.commands)
    assert offered("-") == {flag for flag in command.flags if flag.startswith("--")}


def test_an_unknown_shell_is_misuse(tailrace):
    tailrace.spawn("completion", "csh").fails("bash, zsh or fish", code=2)
