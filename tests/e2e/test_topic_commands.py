"""`topics`, `publish`, `tail`, `sql` and `drop` on registered topics."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.wait import DEADLINE_SECONDS, wait_for


def rows(run):
    return [json.loads(line) for line in run.succeeds().stdout.splitlines()]


@pytest.fixture
def publish(tailrace):
    def run(text, *flags, topic="clicks"):
        (tailrace.folder / "rows.csv").write_text(text)
        return tailrace.run("publish", topic, "rows.csv", *flags)

    return run


@pytest.fixture
def clicks(tailrace, publish):
    offsets = [publish(text).succeeds().stdout for text in ("id,op\n1,add\n2,remove\n", "op,id\nadd,3\n")]
    assert offsets == ["0\n", "1\n"]
    return tailrace


def test_topics_lists_offsets_and_schemas(clicks):
    [topic] = rows(clicks.run("topics"))
    assert (topic["name"], topic["first_offset"], topic["next_offset"]) == ("clicks", 0, 2)
    assert [(column["name"], column["type"]) for column in topic["schema"]] == [("id", "int64"), ("op", "string")]
    assert "id int64, op string" in clicks.run("topics", "--format", "table").succeeds().stdout


def test_reading_makes_no_directory(tailrace):
    assert rows(tailrace.run("topics")) == []
    assert rows(tailrace.run("sql", "select 1 a")) == [{"a": 1}]
    assert not tailrace.data.exists()


def test_tail_and_sql(clicks):
    assert rows(clicks.run("tail", "clicks", "--where", "op = 'add'")) == [
        {"id": 1, "op": "add"},
        {"id": 3, "op": "add"},
    ]
    assert [row["_offset"] for row in rows(clicks.run("tail", "clicks", "--from", "1", "--offsets"))] == [1]
    assert clicks.run("tail", "clicks", "--from", "end", "--format", "csv").succeeds().stdout.split() == ["id,op"]
    query = "select _offset, count(*) n from changes('clicks') join CLICKS using (id) group by 1 order by 1"
    assert rows(clicks.run("sql", query)) == [{"_offset": 0, "n": 2}, {"_offset": 1, "n": 1}]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_follow_prints_each_publish_until_stopped(clicks, publish, how):
    following = clicks.start("tail", "clicks", "--from", "1", "--follow")
    wait_for(lambda: following.stdout, "the replay")
    publish("id,op\n4,add\n").succeeds()
    wait_for(lambda: following.stdout.count("\n") == 2, "the new row")
    following.stop(how)
    assert [row["id"] for row in rows(following)] == [3, 4]


def test_follow_ends_when_nothing_reads_it(clicks):
    command = [os.environ["TAILRACE_BIN"], "tail", "clicks", "--follow", "--data", clicks.data]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        try:
            assert following.stdout.readline()
            following.stdout.close()
            assert following.wait(DEADLINE_SECONDS) == 0
        finally:
            following.kill()


def test_a_key_makes_a_retry_land_once(clicks, publish):
    assert [publish("id,op\n4,add\n", "--idempotency-key", "k").succeeds().stdout for _ in range(2)] == ["2\n", "2\n"]
    publish("id,op\n5,add\n", "--idempotency-key", "k").fails("other rows", code=2)
    assert len(rows(clicks.run("tail", "clicks"))) == 4


def test_a_column_is_added_only_when_asked(clicks, publish):
    publish("id,op,note\n4,007,x\n").fails("note", "--add-columns", code=2)
    publish("id,op,other\nfour,add,x\n", "--add-columns").fails("four", code=2)
    publish("ID,op,note\n4,7,x\n", "--add-columns").succeeds()
    assert rows(clicks.run("tail", "clicks"))[-2:] == [
        {"id": 3, "op": "add", "note": None},
        {"id": 4, "op": "7", "note": "x"},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n1,ann\n2,bob\n\nsku,qty,price\nA,1,2\n",
        "tag\nred\nblue\ngreen, dark\n5,6\n",
        "name\nalice,NY\nbob,12\n",
    ],
)
def test_rows_are_not_taken_for_a_title(tailrace, publish, text):
    publish(text).fails("--header-line", code=2)
    assert rows(tailrace.run("topics")) == []


def test_a_title_is_skipped_aloud(tailrace, publish):
    assert "Skipped 1 title line" in publish("Clicks in May\nid,op\n1,add\n").succeeds().stderr
    assert rows(tailrace.run("tail", "clicks")) == [{"id": 1, "op": "add"}]


def test_inferred_decimals_are_not_rounded_to_each_other(tailrace, publish):
    publish("a,b\n1.10,1.0000\n,2.7550\n").succeeds()
    assert rows(tailrace.run("sql", "select max(coalesce(a, b)) m from clicks")) == [{"m": 2.755}]


def test_tail_starts_at_what_retention_has_kept(tailrace, publish):
    for n in range(4):
        publish(f"id,op\n{n},{'x' * 5000}\n", "--retain-size", "8KiB").succeeds()
    kept = tailrace.run("tail", "clicks")
    assert [row["id"] for row in rows(kept)] == [2, 3]
    assert "Starting at offset 2" in kept.stderr
    tailrace.run("tail", "clicks", "--from", "1").fails("freed offset 1", "oldest that is kept is 2")


def test_drop_asks_first(clicks):
    clicks.run("drop", "clicks").fails("--yes", code=2)
    assert len(rows(clicks.run("topics"))) == 1
    clicks.run("drop", "clicks", "--yes").succeeds()
    assert rows(clicks.run("topics")) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("tail", "clikcs"), "Did you mean 'clicks'"),
        (("sql", "select * from clikcs"), "Did you mean 'clicks'"),
        (("tail", "clicks", "--where", "opp = 1"), "Did you mean"),
        (("tail", "clicks", "--from", "-1"), "negative"),
        (("tail", "clicks", "--format", "xml"), "table, json, csv or parquet"),
        (("tail", "clicks", "--escape-formulas"), "--format csv"),
        (("publish", "../clicks", "rows.csv"), "cannot name a topic"),
    ],
)
def test_wrong_usage(clicks, arguments, words):
    run = clicks.run(*arguments).fails(words, code=2)
    assert run.stdout == ""
