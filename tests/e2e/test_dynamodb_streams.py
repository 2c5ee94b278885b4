"""What moto does not do, against a scripted server: splits, empty pages, throttling, trimming and late records."""

import base64
import itertools
import json
import shutil
import threading

import pytest

from tests.soak import dynamodb as soak
from tests.support.dynamodb import DynamoSync, item
from tests.support.dynamodb_script import TIME_TO_LIVE, Refusal, ScriptedDynamo
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.s3 import ACCESS_KEY, SECRET_KEY

HOUR = 3600


@pytest.fixture
def script():
    with ScriptedDynamo() as server:
        yield server


@pytest.fixture
def dynamo(script, tailrace):
    """A sync, not yet run, whose source has an empty table `orders`."""
    script.create("orders")
    yield DynamoSync(tailrace, script.url)
    for run in tailrace.runs:
        run.kill()


@pytest.fixture
def mirror(target, dynamo):
    """Its target."""
    dynamo.targets = [target.url()]
    yield target
    for run in dynamo.tailrace.runs:
        run.kill()


def put_each(script, ids, version=0, table="orders"):
    for number in ids:
        script.put(table, item(id=number, version=version))


def versions(log):
    """Of each item, in the log's order."""
    found = {}
    for row in log:
        found.setdefault(int(row["id"]), []).append(json.loads(row["item"])["version"])
    return found


def test_a_parent_is_read_to_its_end_before_its_children(dynamo, script, mirror):
    put_each(script, range(8))
    script.split("orders", 1)
    script.trim("orders")  # The one shard that is left names a parent that has vanished.
    dynamo.sync()
    script.page = 5
    for version, children in enumerate((2, 1, 2), start=1):
        put_each(script, range(8), version)
        script.split("orders", children)
    put_each(script, range(8), 4)
    dynamo.sync()
    dynamo.sync()
    assert versions(dynamo.log()) == {number: [0, 1, 2, 3, 4] for number in range(8)}
    dynamo.expect_equal(mirror)


def test_a_listing_that_leaves_shards_out_neither_reorders_nor_repeats(dynamo, script):
    dynamo.sync()
    for version in range(3):
        put_each(script, [1], version)
        script.split("orders", 1)
    put_each(script, [1], 3)
    middle = script.stream("orders").shards[2]
    middle.is_listed = False
    listings = itertools.count()

    def list_it_at_the_third_try(operation, _request, _answer):
        if operation == "DescribeStream" and next(listings) == 2:
            middle.is_listed = True

    script.tamper = list_it_at_the_third_try
    dynamo.sync()
    for middle.is_listed in (False, True):
        dynamo.sync()
    assert versions(dynamo.log()) == {1: [0, 1, 2, 3]}


def test_empty_pages_end_neither_a_shard_nor_a_run(dynamo, script):
    dynamo.sync()
    del dynamo.parameters["quiet_pages"]
    script.empty_pages, script.page = 8, 2
    put_each(script, range(5), 0)
    script.split("orders", 1)
    put_each(script, range(5), 1)
    dynamo.sync()
    assert versions(dynamo.log()) == {number: [0, 1] for number in range(5)}


@pytest.mark.parametrize("first", [10**21 - 3, 2**128 - 3], ids=["a digit more", "past 128 bits"])
def test_an_expired_iterator_is_renewed_after_the_last_record(dynamo, script, first):
    dynamo.sync()
    script.sequence, script.page = itertools.count(first), 2
    put_each(script, range(7))
    expired = set()

    def expire_after_each_page(operation, _request, answer):
        if operation == "GetRecords" and answer["Records"]:
            expired.add(answer["Records"][-1]["dynamodb"]["SequenceNumber"])
            script.expire_iterators()

    script.calls.clear()
    script.tamper = expire_after_each_page
    dynamo.sync()
    assert [row["_txn"] for row in dynamo.log()] == [str(first + number) for number in range(7)]
    asked = script.requests("GetShardIterator")
    assert {each["SequenceNumber"] for each in asked if "SequenceNumber" in each} == expired
    assert "LATEST" not in {each["ShardIteratorType"] for each in asked}


def trim_past_the_checkpoint(script):
    script.trim("orders")


def lose_an_unfinished_shard(script):
    script.split("orders")
    script.trim("orders")


def replace_the_stream(script):
    script.enable_stream("orders")


@pytest.mark.parametrize("lose", [trim_past_the_checkpoint, lose_an_unfinished_shard, replace_the_stream])
def test_a_gap_stops_it_or_has_that_table_scanned_again(dynamo, script, mirror, lose):
    script.create("other")
    put_each(script, range(3))
    dynamo.sync()
    script.delete("orders", item(id=0))
    put_each(script, [1, 5], 1)
    lose(script)
    dynamo.once().fails("orders has a gap", "--on-gap recopy")
    script.calls.clear()
    dynamo.sync("--on-gap", "recopy")
    assert {each["TableName"] for each in script.requests("Scan")} == {"orders"}
    dynamo.expect_equal(mirror)


def test_a_gap_before_a_tables_first_scan_leaves_its_changes_to_that_scan(dynamo, script, mirror):
    script.create("carts")
    scanned, go_on = [], threading.Event()

    def hold_the_first_scan(operation, request, _answer):
        if operation == "Scan" and request.get("Limit", 1) > 1:
            scanned.append(request["TableName"])
            go_on.wait(DEADLINE_SECONDS)

    script.tamper = hold_the_first_scan
    run = dynamo.start("--on-gap", "recopy")
    first = wait_for(lambda: scanned and scanned[0], "the first scan")
    (waiting,) = {"carts", "orders"} - {first}
    script.enable_stream(waiting)
    new = script.stream(waiting).arn
    wait_for(lambda: new in [each["StreamArn"] for each in script.requests("GetShardIterator")], "the new stream")
    for version in range(5):
        for name in (waiting, first):
            put_each(script, [1], version, name)
        dynamo.wait_until_equal(run, mirror, first)
    go_on.set()
    dynamo.wait_until_copied(run, [first, waiting])
    dynamo.wait_until_equal(run, mirror, waiting)
    assert versions(dynamo.log(waiting)) == {1: [4]}


def test_a_table_whose_stream_is_off_waits_while_the_others_go_on(dynamo, script, mirror):
    script.create("other")
    run = dynamo.start("--on-gap", "recopy")
    dynamo.wait_until_copied(run, ["orders", "other"])
    script.disable_stream("other")
    run.warns("other has no stream")
    for name in ("orders", "other"):
        put_each(script, [1], table=name)
    dynamo.wait_until_equal(run, mirror)
    run.stop()
    script.enable_stream("other")
    dynamo.sync()
    dynamo.expect_equal(mirror, "other")


def test_a_late_sink_joins_and_sinks_at_different_places_outlive_the_data_directory(dynamo, script, mirror, warehouse):
    put_each(script, range(4))
    dynamo.flags = ["--ack", "sinks"]
    dynamo.sync()
    dynamo.targets.append(warehouse.url())
    dynamo.sync()
    script.delete("orders", item(id=0))
    dynamo.targets.pop()
    dynamo.sync()
    shutil.rmtree(dynamo.tailrace.data)
    put_each(script, [1, 9], 1)
    dynamo.targets.append(warehouse.url())
    dynamo.sync()
    dynamo.expect_equal(mirror)
    dynamo.expect_equal(warehouse)


def test_a_view_follows_it_and_a_signal_ends_the_run_cleanly(dynamo, script, tmp_path):
    put_each(script, range(3))
    views = {"counted": "select count(*) as n from orders"}
    (tmp_path / "t.yaml").write_text(json.dumps({"sources": {"shop": {"url": dynamo.url()}}, "views": views}))
    run = dynamo.tailrace.start("run", str(tmp_path / "t.yaml"))
    dynamo.wait_until_copied(run)
    script.delete("orders", item(id=0))
    wait_for(lambda: dynamo.tailrace.run("sql", "from counted").stdout == '{"n":2}\n', "the view")
    run.stop()


def test_erasing_an_item_takes_its_key_out_of_the_bookmarks(dynamo, script):
    script.create("people", {"mail": "S", "photo": "B"})
    script.page = 1
    for name in ("ada", "bob", "cyd"):
        script.put("people", {"mail": {"S": name * 2}, "photo": {"B": "AP8="}})
    dynamo.sync()
    assert len(dynamo.log("people")) == 3
    dynamo.tailrace.run("erase", "people", "--where", "mail = 'adaada'").succeeds()
    kept = b"".join(segment.read_bytes() for segment in dynamo.tailrace.segments())
    assert b"bobbob" in kept and b"adaada" not in kept


def test_a_trim_under_a_running_sync_stops_it(dynamo, script):
    run = dynamo.start()
    dynamo.wait_until_copied(run)
    with script.lock:
        put_each(script, [1])
        script.trim("orders")
    run.fails("has a gap", "trimmed")


def test_a_day_unread_is_a_gap_though_nothing_says_so_and_half_a_day_is_a_warning(dynamo, script):
    dynamo.sync()
    script.clock_ahead = 13 * HOUR
    dynamo.check().succeeds().warns("orders", "13 hours ago")
    dynamo.sync()
    put_each(script, [1])
    script.clock_ahead += 25 * HOUR
    script.trim("orders")
    dynamo.once().fails("has a gap", "24 hours")
    dynamo.sync("--on-gap", "recopy")
    assert versions(dynamo.log()) == {1: [0]}


def test_everything_is_paged_and_throttling_is_waited_out(dynamo, script, mirror):
    script.page = 3
    for name in ("aaa", "bbb"):
        script.create(name, view=None)
    script.create("wide", shards=7)
    dynamo.flags = ["--exclude", "aaa,bbb"]
    put_each(script, range(40), table="wide")
    script.refusals["Scan"] = ["ProvisionedThroughputExceededException", "ThrottlingException"]
    script.refusals["ListTables"] = ["InternalServerError"]
    dynamo.sync()
    assert {each["Segment"] for each in script.requests("Scan")} == {0, 1, 2, 3}

    put_each(script, range(40), 1, "wide")
    script.calls.clear()
    script.refusals["GetRecords"] = ["LimitExceededException"] * 8
    script.refusals["DescribeTable"] = ["RequestLimitExceeded"] * 3
    dynamo.sync()
    dynamo.expect_equal(mirror, "wide")
    assert versions(dynamo.log("wide")) == {number: [0, 1] for number in range(40)}
    times = [when for name, _, when in script.calls if name == "DescribeTable"][:4]
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert all(pause >= least for pause, least in zip(pauses, (0.05, 0.1, 0.2), strict=True))


def test_a_scan_keeps_to_a_quarter_of_the_provisioned_capacity(dynamo, script):
    script.tables["orders"].read_units = 400
    script.page = 10
    put_each(script, range(130))
    dynamo.sync()
    scans = [when for name, request, when in script.calls if name == "Scan" and request["TotalSegments"] > 1]
    began = max(when for name, _, when in script.calls if name == "DescribeTable" and when < scans[0])
    assert scans[-1] - began >= (130 - 4 * script.page) / 100
    assert len(dynamo.log()) == 130


def test_each_view_type_replaces_the_whole_item(dynamo, script, mirror):
    views = {"both": "NEW_AND_OLD_IMAGES", "new": "NEW_IMAGE", "old": "OLD_IMAGE", "keys": "KEYS_ONLY"}
    for name, view in views.items():
        script.create(name, view=view)
        script.put(name, item(id=1, stays=1, goes=1))
        put_each(script, [2], table=name)
    dynamo.parameters["read_back"] = "true"
    dynamo.sync()
    script.page = 3
    for name in views:
        script.put(name, item(id=1, stays=2))
        script.delete(name, item(id=2))
        put_each(script, range(3, 9), table=name)
        script.delete(name, item(id=3))
    dynamo.sync()
    for name in views:
        dynamo.expect_equal(mirror, name)
    assert {name for each in script.requests("BatchGetItem") for name in each["RequestItems"]} == {"old", "keys"}
    (update,) = (row for row in dynamo.log("both") if row["_op"] == "update")
    assert (update["_before"]["item"], update["item"]) == ('{"goes":1,"id":1,"stays":1}', '{"id":1,"stays":2}')


def test_a_delete_by_time_to_live_is_marked_as_expired(dynamo, script):
    put_each(script, range(4))
    dynamo.sync()
    script.delete("orders", item(id=0), TIME_TO_LIVE)
    script.delete("orders", item(id=1), {"type": "Service", "principalId": "dynamodb.amazonaws.com"})
    script.delete("orders", item(id=2), {"Type": "Service", "PrincipalId": "other.amazonaws.com"})
    script.delete("orders", item(id=3))
    dynamo.sync()
    deletes = [row["_txn"] == "expired" for row in dynamo.log() if row["_op"] == "delete"]
    assert deletes == [True, True, False, False]


def test_a_scanned_item_never_overwrites_a_streamed_one_and_a_killed_scan_goes_on(dynamo, script, mirror):
    script.page = 5
    dynamo.parameters["segments"] = "1"
    put_each(script, range(20))
    scanned, go_on, stuck = [], threading.Event(), threading.Event()

    def hold_pages(operation, request, answer):
        if operation != "Scan" or request.get("Limit", 1) == 1:
            return
        scanned.append([int(each["id"]["N"]) for each in answer["Items"]])
        if len(scanned) <= 2:
            (go_on if len(scanned) == 1 else stuck).wait(DEADLINE_SECONDS)

    def held():
        made = mirror.run("SELECT to_regclass('orders')") != ["NULL"]
        return set(map(int, mirror.run("SELECT id FROM orders"))) if made else set()

    script.tamper = hold_pages
    run = dynamo.start()
    changed, deleted, *others = wait_for(lambda: scanned and scanned[0], "the first page")
    script.delete("orders", item(id=deleted))
    put_each(script, [changed], 1)
    wait_for(lambda: held() == {changed}, "the stream to flow during the scan")
    go_on.set()
    wait_for(lambda: held() == {changed, *others} and len(scanned) == 2, "the first page to be delivered")
    run.kill()
    stuck.set()
    dynamo.sync()
    dynamo.expect_equal(mirror)
    assert scanned[2] == scanned[1]
    assert versions(dynamo.log())[changed] == [1]


def test_records_that_come_after_the_copy_that_saw_their_writes_do_no_harm(dynamo, script, mirror, warehouse):
    dynamo.targets.append(warehouse.url())
    put_each(script, [1, 2, 3])
    script.withhold()
    script.delete("orders", item(id=1))
    put_each(script, [2, 3, 4], 1)
    script.delete("orders", item(id=3))
    put_each(script, [4], 2)
    dynamo.sync()
    script.release()
    script.page = 1
    script.clock_ahead = 5
    put_each(script, [1, 2], 3)
    script.delete("orders", item(id=4))
    dynamo.sync()
    dynamo.expect_equal(mirror)
    dynamo.expect_equal(warehouse)
    assert dynamo.rows("sql", "select list(id order by id) as ids from orders") == [{"ids": [1, 2]}]


def test_the_backlog_of_a_busy_shard_is_not_read_before_the_first_copy(dynamo, script):
    put_each(script, range(300))
    sent = []

    def write_meanwhile(operation, request, answer):
        if operation == "GetShardIterator" and request["ShardIteratorType"] == "LATEST":
            put_each(script, [0], len(script.calls))
        sent.extend(answer.get("Records", []))

    script.tamper = write_meanwhile
    dynamo.sync()
    assert len(sent) <= 2
    assert len(dynamo.log()) == 300


def test_a_deleted_table_is_read_to_its_end_and_another_account_deletes_nothing(dynamo, script, mirror):
    dynamo.sync()
    put_each(script, [1])
    own, script.account = script.account, "999999999999"
    dynamo.once().fails("another account")
    script.delete_table("orders")
    dynamo.once().fails("nor is its stream", "account")
    assert mirror.run("SELECT count(*) FROM orders") == ["0"]
    script.account = own
    sent = []
    script.tamper = lambda _operation, _request, answer: sent.extend(answer.get("Records", []))
    assert "was deleted at the source" in dynamo.sync().stderr
    assert len(sent) == 1
    assert dynamo.tailrace.status()["sources"][0]["tables"] == []


def test_a_deleted_table_is_not_read_out_under_other_settings(dynamo, script, mirror):
    excluded = ["--exclude-columns", "orders.ssn"]
    dynamo.parameters["promote.string"] = "orders.name"
    dynamo.sync(*excluded)
    script.clock_ahead = 5
    script.put("orders", item(id=1, ssn="hidden", name="ada"))
    script.delete_table("orders")
    dynamo.once().fails("orders was deleted", "Put its settings back")
    del dynamo.parameters["promote.string"]
    dynamo.once(*excluded).fails("orders was deleted", "Put its settings back")
    dynamo.parameters["promote.string"] = "orders.name"
    dynamo.sync(*excluded)
    assert mirror.run("SELECT name, item FROM orders") == ['ada|{"id":1,"name":"ada"}']


def test_read_back_keeps_the_last_records_of_deleted_tables(dynamo, script, mirror):
    script.create("keys", view="KEYS_ONLY")
    dynamo.parameters["read_back"] = "true"
    dynamo.sync()
    script.clock_ahead = 5
    for name in ("orders", "keys"):
        script.put(name, item(id=1))
        script.delete_table(name)
    dynamo.sync().warns("keys was deleted before 1 change could be read back")
    assert mirror.run("SELECT id, item FROM orders") == ['1|{"id":1}']
    assert mirror.run("SELECT id, item FROM keys") == ["1|NULL"]


def test_the_shards_of_a_table_share_its_read_units_for_reading_back(dynamo, script):
    script.create("keys", view="KEYS_ONLY", shards=4)
    dynamo.parameters |= {"read_back": "true", "read_units": "40"}
    dynamo.sync()
    put_each(script, range(80), table="keys")
    script.calls.clear()
    dynamo.sync()
    began = min(when for name, _, when in script.calls if name == "GetRecords")
    reads = [(when, each["RequestItems"]["keys"]) for name, each, when in script.calls if name == "BatchGetItem"]
    sizes = [len(wanted["Keys"]) for _, wanted in reads]
    assert sum(sizes) == 80 and max(sizes) <= 40
    assert reads[-1][0] - began >= (80 - max(sizes)) / 40


def test_a_promoted_attribute_keeps_its_capitals(dynamo, script):
    script.put("orders", item(id=1, orderTotal=5))
    dynamo.parameters["promote.number"] = "ORDERS.orderTotal"
    dynamo.sync()
    assert [row["orderTotal"] for row in dynamo.log()] == ["5"]


def test_a_new_table_that_may_not_be_described_stops_no_other(dynamo, script, mirror):
    def deny(_operation, request, _answer):
        if request.get("TableName") == "theirs":
            raise Refusal("AccessDeniedException")

    run = dynamo.start()
    dynamo.wait_until_copied(run)
    script.tamper = deny
    script.create("theirs")
    run.warns("not captured", "theirs", "AccessDeniedException")
    put_each(script, [1])
    dynamo.wait_until_equal(run, mirror)


def test_changes_are_recorded_while_a_table_waits_to_be_scanned_again(dynamo, script, mirror):
    names = {"orders", "other"}
    script.create("other")
    for name in names:
        put_each(script, [1], table=name)
    dynamo.sync()
    for name in names:
        script.delete(name, item(id=1))
        put_each(script, [2], table=name)
        script.enable_stream(name)
    scanned, go_on = [], threading.Event()

    def hold_the_scan(operation, request, _answer):
        if operation == "Scan" and request.get("TotalSegments", 1) > 1:
            scanned.append(request["TableName"])
            go_on.wait(DEADLINE_SECONDS)

    script.tamper = hold_the_scan
    run = dynamo.start("--on-gap", "recopy")
    (queued,) = names - {wait_for(lambda: scanned and scanned[0], "a scan")}
    put_each(script, [2], 1, queued)
    script.put(queued, item(id=1, note="fleeting"))
    script.delete(queued, item(id=1))
    # Readers take a stale table up again at its copy, so only the log itself shows them.
    wait_for(lambda: any(b"fleeting" in each.read_bytes() for each in dynamo.tailrace.segments()), "the change")
    go_on.set()
    for name in names:
        dynamo.wait_until_equal(run, mirror, name)


def test_dedupe_takes_a_masked_key_only_if_it_is_hashed(dynamo, script, mirror, tmp_path):
    def once(mask):
        source = {"url": dynamo.url(), "mask": {"orders.mail": mask}}
        sink = {"url": mirror.url(), "dedupe": {"key": "mail", "within": "1h"}}
        (tmp_path / "t.yaml").write_text(json.dumps({"sources": {"dynamodb": source}, "sinks": {"out": sink}}))
        return dynamo.tailrace.start("run", str(tmp_path / "t.yaml"), "--once")

    tail = ("tail", "orders", "--from", "0", "--dedupe-key", "mail", "--dedupe-within", "1h")
    dynamo.parameters["promote.string"] = "orders.mail"
    for number, mail in enumerate(("ada@x", "bob@x", "ada@x")):
        script.put("orders", item(id=number, mail=mail))
    once({"hash": "k" * 32}).succeeds()
    assert mirror.run("SELECT count(*) FROM orders") == ["2"]
    assert len(dynamo.rows(*tail)) == 2
    once({"last": 2}).fails("'mail'", "is masked")
    dynamo.sync("--mask", "orders.mail")
    dynamo.tailrace.run(*tail).fails("'mail' is masked", code=2)


def test_verify_passes_over_a_sink_of_events_unless_it_is_named(dynamo, script, mirror, receiver, tmp_path):
    hook = {"url": receiver.url, "secret": "whsec_" + base64.b64encode(b"d" * 32).decode()}
    sinks = {"out": {"url": mirror.url()}, "hook": hook}
    (tmp_path / "t.yaml").write_text(json.dumps({"sources": {"shop": {"url": dynamo.url()}}, "sinks": sinks}))
    put_each(script, [1])
    dynamo.tailrace.run("run", str(tmp_path / "t.yaml"), "--once").succeeds()
    said = dynamo.tailrace.run("verify").succeeds().stderr
    assert "out is equal" in said and "hook has no tables to read, and is not compared" in said
    dynamo.tailrace.run("verify", "hook").fails("cannot be compared")


def test_requests_are_signed_with_whatever_the_usual_chain_finds(dynamo, script):
    env = dynamo.tailrace.env
    env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    env["AWS_SESSION_TOKEN"] = script.token = "token/of+this=session"
    dynamo.tailrace.secrets.append(script.token)
    dynamo.check().fails("InvalidSignatureException", "credentials")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        del env[name]
    assert env["AWS_EC2_METADATA_DISABLED"] == "true"
    dynamo.check().fails("no credentials")

    profiles = dynamo.tailrace.folder / ".aws" / "credentials"
    profiles.parent.mkdir()
    keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY, "session_token": script.token}
    profiles.write_text("[reader]\n" + "".join(f"aws_{name} = {value}\n" for name, value in keys.items()))
    env["AWS_PROFILE"] = "reader"
    script.refusals["GetRecords"] = ["AccessDeniedException"]
    dynamo.check().fails("Allow dynamodb:GetRecords")
    dynamo.sync("--tables", "orders")
    assert len(script.requests("ListTables")) == 1


def test_an_answer_that_makes_no_sense_stops_it_and_loses_nothing(dynamo, script):
    dynamo.sync()
    put_each(script, [1, 2])
    damages = [
        lambda records: records.reverse(),
        lambda records: records[1]["dynamodb"].pop("NewImage"),
        lambda records: records[1]["dynamodb"]["NewImage"].update(version={"N": "1,5"}),
        lambda records: records[1]["dynamodb"]["NewImage"].update(version={"VECTOR": []}),
        lambda records: records[1].update(eventName="MERGE"),
    ]
    for damage in damages:
        script.tamper = lambda _operation, _request, answer, to=damage: answer.get("Records") and to(answer["Records"])
        dynamo.once().fails("not as its API describes")
    script.tamper = lambda *_: None
    dynamo.sync()
    assert versions(dynamo.log()) == {1: [0], 2: [0]}


def test_bad_addresses_are_refused(dynamo, closed_port):
    for address, words in {
        dynamo.url().replace("us-east-1", "us-east-1/orders"): "--tables",
        dynamo.url().replace("http://", "http://me:pw@"): "plain URL",
        dynamo.url() + "&segmnets=2": "Did you mean segments",
        dynamo.url() + "&segments=0": "from 1 to 32",
        dynamo.url() + "&promote.number=total": "TABLE.ATTRIBUTE",
    }.items():
        dynamo.tailrace.run("check", address).fails(words, code=2)
    dynamo.endpoint = f"http://127.0.0.1:{closed_port}"
    dynamo.check().fails("no answer")


def test_random_writes_kills_and_trouble_leave_the_target_equal_to_a_scan(script, target, tailrace):
    counts = soak.soak(DynamoSync(tailrace, script.url), script, target, kills=5, seed=1)
    assert counts["splits"] > 0 and counts["writes streamed"] > 0
