"""The scenario parser and runner themselves."""

import pytest

from tests.support.scenario_file import parse, plays
from tests.support.scenario_runner import Runner


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "example.scenario"
        path.write_text(text)
        return plays(path, (13, 18))

    return load


def test_statements_end_with_the_line_that_ends_in_a_semicolon():
    (step,) = parse("# Why.\nexpect target: SELECT 1; SELECT\n  2;\n  # Aside.\n  SELECT 'a:b'\n  = a:b\n")
    assert (step.line, step.verb, step.rows) == (2, "expect target", ["a:b"])
    assert step.statements() == ["SELECT 1; SELECT\n2;", "SELECT 'a:b'"]


def test_quoted_colon_belongs_to_the_verb():
    (step,) = parse("""run fails snapshot --where "id = '1'::int": it's wrong""")
    assert (step.verb, step.words()) == ("""run fails snapshot --where "id = '1'::int\"""", ["it's wrong"])


def test_versions_variants_and_tags_choose_the_steps(load):
    found = load("variants: odd\n[13] stop\n[odd] kill\nchanges:\n  SELECT 1;\n  SELECT 2;\n")
    assert [(play.version, play.variant, [step.verb for step in play.steps]) for play in found] == [
        (13, None, ["stop", "changes"]),
        (18, None, ["changes"]),
        (18, "odd", ["kill", "changes"]),
        (18, "stepwise", ["changes"]),
    ]
    assert [play.version for play in load("versions: 18\nsync\n")] == [18]


@pytest.mark.parametrize("text", ["versions: 12\n", "[odd] sync\n", "  SELECT 1\n"])
def test_file_that_would_be_misread_is_refused(load, text):
    with pytest.raises(ValueError):
        load(text)


def test_failing_step_names_its_line(load, pipeline, new_target):
    for step in ["frobnicate", "source: SELECT nonsense", "expect equal", "expect source: TABLE t\n  = 2"]:
        (play,) = load(f"versions: 18\nsource: DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT 1 n\n{step}\n")
        with pytest.raises(Exception, match=r"example\.scenario:3"):
            Runner(play, pipeline, new_target).play()


def test_commands_are_held_to_their_status_and_words(load, shop, new_target):
    def play(steps):
        Runner(*load(f"versions: 18\n{steps}\n"), shop, new_target).play()

    play("sync\nrun tail items\nexpect output: item 10\nrun fails tail nothing: nothing")
    for steps in ["run tail nothing", "run fails status: shop", "run status\nexpect output: absent"]:
        with pytest.raises(AssertionError):
            play(steps)
