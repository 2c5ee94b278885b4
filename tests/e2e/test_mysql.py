"""What scenarios cannot say of a MySQL source: several servers, concurrent writers, rival readers, grants and TLS."""

import random
import re
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.support import mysql
from tests.support.background import Background
from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.throttle import Throttle
from tests.support.wait import wait_for
from tools.servers.mysql import LOOPBACK, MysqlReplica

only_mysql = pytest.mark.parametrize("mysql_kind", ["mysql"])


@pytest.fixture
def ledger(from_mysql, mysql_source):
    """A pipeline, not yet run, whose source has a keyless table `ledger`, in which a repeated change would show."""
    mysql_source.run("CREATE TABLE ledger (n int); INSERT INTO ledger VALUES (1)")
    return from_mysql


@pytest.fixture
def replica(mysql_source):
    """The same database on a replica, whose files and offsets differ from the primary's."""
    with MysqlReplica(mysql_source.server) as server:
        server.catch_up()
        server.query("FLUSH LOCAL BINARY LOGS")
        with closing(mysql.MysqlDatabase(server, mysql_source.name, mysql_source.user)) as database:
            yield database


def test_failover_is_followed_by_gtid(ledger, mysql_source, replica, target):
    with Throttle(mysql_source.url()) as link:
        link.lift()
        ledger.source_url = link.url.replace("/shop", f",{LOOPBACK}:{replica.server.port}/shop")
        ledger.start()
        mysql_source.run("INSERT INTO ledger VALUES (2)")
        ledger.catch_up()
        # A change that went unseen would be mended by a new copy, which a failover must not need.
        target.run("ALTER TABLE shop.ledger ADD mine int; UPDATE shop.ledger SET mine = 1")
        replica.server.catch_up()
        link.close()
        link.cut()
    mysql_source.run("INSERT INTO ledger VALUES (3); ALTER TABLE ledger ADD note int DEFAULT 7")
    replica.server.catch_up()
    replica.server.promote()
    replica.run("INSERT INTO ledger VALUES (4, 4)")
    ledger.source = replica
    ledger.wait_until_equal()

    ledger.last.kill()
    replica.run("DELETE FROM ledger WHERE n = 3; INSERT INTO ledger VALUES (5, 5)")
    ledger.sync()
    ledger.expect_equal()
    assert target.run("SELECT count(mine) FROM shop.ledger") == ["2"]


@only_mysql
def test_host_that_takes_writes_is_preferred_and_left_once_read_only(ledger, mysql_source, replica):
    def readers(database):
        return database.admin("SELECT count(*) FROM information_schema.processlist WHERE user = 'capture'") != ["0"]

    replica.admin("SET GLOBAL read_only = ON")
    ledger.source_url = replica.url().replace("/shop", f",{LOOPBACK}:{mysql_source.server.port}/shop")
    ledger.start()
    ledger.catch_up()
    wait_for(lambda: readers(mysql_source) and not readers(replica), "the primary alone to be read")

    mysql_source.admin("SET GLOBAL read_only = ON")
    replica.server.catch_up()
    replica.server.promote()
    replica.run("SET GLOBAL read_only = OFF; INSERT INTO ledger VALUES (2)")
    ledger.source = replica
    ledger.wait_until_equal()


def test_promoted_replica_that_lacks_delivered_changes_is_a_gap(ledger, mysql_source, replica):
    ledger.sync()
    replica.server.catch_up()
    replica.server.promote()
    mysql_source.run("INSERT INTO ledger VALUES (2)")
    ledger.sync()
    replica.run("INSERT INTO ledger VALUES (3); INSERT INTO ledger VALUES (4)")

    ledger.source, ledger.source_url = replica, replica.url()
    ledger.sync_fails("--on-gap recopy")
    ledger.sync("--on-gap", "recopy")
    ledger.expect_equal()


@pytest.mark.parametrize("mysql_kind", ["mysql-no-gtids"])
def test_file_position_is_refused_on_another_server(ledger, mysql_source, replica, target):
    ledger.sync()
    mysql_source.run("INSERT INTO ledger VALUES (2)")
    replica.server.catch_up()

    ledger.source_url = replica.url()
    ledger.sync_fails("another server|another source|GTID")
    assert target.run("TABLE shop.ledger") == ["1"]
    ledger.source_url = mysql_source.url()
    ledger.sync()
    ledger.expect_equal()


@pytest.mark.parametrize("mysql_kind", [*mysql.USUAL_KINDS, "mysql-no-gtids"])
def test_copies_under_writers_lose_and_repeat_nothing(ledger, mysql_source, new_target, tmp_path):
    """The binlog runs ahead of what a snapshot sees. Every write leaves a row that no later one mends."""
    mysql_source.run("CREATE TABLE items (id int AUTO_INCREMENT PRIMARY KEY, n int); SET GLOBAL sync_binlog = 1")
    mysql_source.run("INSERT INTO items (n) VALUES " + ", ".join(["(0)"] * 500))
    chance = random.Random(1)

    def write(session):
        row = f"id = {chance.randint(1, 500)}"
        change = chance.choices([f"UPDATE items SET n = n + 1 WHERE {row}", f"DELETE FROM items WHERE {row}"], [30, 1])[
            0
        ]
        session.run(f"BEGIN; {change}; INSERT INTO items (n) VALUES (0); INSERT INTO ledger VALUES (0); COMMIT")

    with ExitStack() as stack:
        others = [
            Pipeline(stack.enter_context(Tailrace(tmp_path / name)), mysql_source, new_target(name)) for name in "ab"
        ]
        with ExitStack() as writing:
            writers = [writing.enter_context(Background(mysql_source, write, 0.004)) for _ in range(4)]
            wait_for(lambda: all(writer.steps for writer in writers), "every writer to have begun")
            for pipeline in (*others, ledger):
                pipeline.sync()
            run = ledger.start("--chunk-size", "100")
            wait_for(lambda: "applying changes" in run.output, lambda: f"the stream to flow:\n{run}")
            # To wait for the sink's rows could deadlock with it.
            free = "SELECT id FROM shop.items WHERE id % 2 = 0 FOR UPDATE SKIP LOCKED"
            ledger.targets[0].run(f"UPDATE shop.items SET n = -1 WHERE id IN ({free})")
            ledger.tailrace.run("snapshot", "shop.items", "shop.ledger", "--wait").succeeds()
        ledger.catch_up()
        ledger.expect_equal()
        for pipeline in others:
            pipeline.sync()
            pipeline.expect_equal()


def test_first_copy_does_not_block_writers(from_mysql, mysql_source):
    mysql_source.run("CREATE TABLE heavy (id int AUTO_INCREMENT PRIMARY KEY, body text); CREATE TABLE ledger (n int)")
    mysql_source.run("INSERT INTO heavy (body) VALUES " + ", ".join(["(repeat('x', 10000))"] * 1500))
    # A lock on all tables would wait for this, with every writer queued behind it.
    mysql_source.session("slow").run("BEGIN; INSERT INTO ledger VALUES (1)")
    with Throttle(mysql_source.url()) as throttle:
        from_mysql.source_url = throttle.url
        from_mysql.start()
        throttle.wait_for_copy()
        mysql_source.run("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1")
        mysql_source.run("UPDATE heavy SET body = 'y' WHERE id IN (1, 1500); INSERT INTO ledger VALUES (2)")
        mysql_source.session("slow").run("COMMIT")
        throttle.lift()
        from_mysql.catch_up()
    from_mysql.expect_equal()


@only_mysql
def test_copy_does_not_go_on_without_a_connection_to_watch_for_ddl(from_mysql, mysql_source):
    mysql_source.run("CREATE TABLE heavy (id int AUTO_INCREMENT PRIMARY KEY, body text)")
    mysql_source.run("INSERT INTO heavy (body) VALUES " + ", ".join(["(repeat('x', 10000))"] * 1500))
    # Only under a limit are a user's connections counted.
    limit = f"ALTER USER {mysql_source.account} WITH MAX_USER_CONNECTIONS"
    mysql_source.run(f"{limit} 100")
    with Throttle(mysql_source.url()) as throttle:
        from_mysql.source_url = throttle.url
        run = from_mysql.start()
        throttle.wait_for_copy()
        mysql_source.run(f"{limit} 1")
        newer_than_the_reader = """
            SELECT id FROM information_schema.processlist WHERE user = 'capture' AND id > (
              SELECT min(id) FROM information_schema.processlist WHERE user = 'capture' AND info LIKE '%body%heavy%')
        """
        for watcher in mysql_source.run(newer_than_the_reader):
            mysql_source.run(f"KILL {watcher}")
        wait_for(lambda: "could not watch for DDL" in run.output, lambda: f"the copy to give up:\n{run}")
        mysql_source.run(f"{limit} 100")
        throttle.lift()
        from_mysql.catch_up()
    from_mysql.expect_equal()


@only_mysql
def test_brief_lock_lets_a_restless_keyless_table_be_copied(ledger, mysql_source):
    """Each snapshot's beginning is drawn out, until the writers cannot miss it."""
    mysql_source.run(f"GRANT LOCK TABLES ON shop.* TO {mysql_source.account}")
    mysql_source.options["lock"] = "brief"
    locks = "SHOW GLOBAL STATUS LIKE 'Com_lock_tables'"
    before = mysql_source.run(locks)
    with Throttle(mysql_source.url(), delay=0.01) as link:
        link.lift()
        ledger.source_url = link.url
        with Background(mysql_source, lambda session: session.run("INSERT INTO ledger VALUES (0)"), 0.001) as writer:
            wait_for(lambda: writer.steps, "the writer to have begun")
            run = ledger.start()
            wait_for(lambda: "applying changes" in run.output, lambda: f"the copy to end:\n{run}")
        ledger.catch_up()
    ledger.expect_equal()
    assert mysql_source.run(locks) != before


@only_mysql
def test_messages_do_not_speak_of_wal(ledger):
    runs = [ledger.sync(), ledger.tailrace.run("status"), ledger.tailrace.run("pause", "shop")]
    assert not re.search("WAL|slot", "".join(run.succeeds().output for run in runs))


@only_mysql
def test_link_that_brings_no_heartbeat_is_made_anew(ledger, mysql_source):
    with Throttle(mysql_source.url()) as link:
        link.lift()
        ledger.source_url = link.url
        run = ledger.start("--stall-timeout", "1s")
        ledger.catch_up()
        link.go_silent()
        mysql_source.run("INSERT INTO ledger VALUES (2)")
        run.warns("lost the connection")
        ledger.wait_until_equal()


def test_reader_with_the_same_server_id_evicts_it(ledger, mysql_source, tmp_path):
    mysql_source.options["server_id"] = "4242"
    ledger.source_url = mysql_source.url()
    ledger.start()
    ledger.catch_up()
    with Tailrace(tmp_path / "rival") as program:
        rival = Pipeline(program, mysql_source).start()
        wait_for(lambda: not (ledger.last.running and rival.running), "one of the two to give up")
        (rival if ledger.last.running else ledger.last).fails("server_id", "4242")
    ledger.last.kill()
    mysql_source.run("INSERT INTO ledger VALUES (2)")
    ledger.sync()
    ledger.expect_equal()


def test_two_data_directories_do_not_evict_each_other(ledger, mysql_source, new_target, tmp_path):
    with Tailrace(tmp_path / "other") as program:
        pipelines = [ledger, Pipeline(program, mysql_source, new_target("other"))]
        for pipeline in pipelines:
            pipeline.start()
            pipeline.catch_up()
        mysql_source.run("INSERT INTO ledger VALUES (2)")
        for pipeline in pipelines:
            pipeline.wait_until_equal()
            assert not pipeline.last.messages("error") and "server_id" not in pipeline.last.output


def test_what_is_for_a_slot_is_refused(ledger):
    ledger.check("--slot", "mine").fails("slot", "not for a MySQL source")


def test_check_names_each_missing_grant_and_setting_and_its_script_mends_them(ledger, mysql_source):
    mysql_source.run(f"""
        REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM {mysql_source.account};
        REVOKE SELECT ON shop.* FROM {mysql_source.account}; GRANT INSERT ON shop.* TO {mysql_source.account};
        SET GLOBAL binlog_format = STATEMENT, GLOBAL binlog_row_metadata = MINIMAL
    """)
    grants = ("REPLICATION SLAVE", "REPLICATION CLIENT|BINLOG MONITOR", "SELECT")
    ledger.check().fails(*grants, "binlog_format", "binlog_row_metadata")

    # PERSIST would outlast the test.
    mysql_source.run(re.sub(r"\bPERSIST\b", "GLOBAL", ledger.check("--sql").stdout))
    ledger.check().succeeds()
    ledger.sync()
    ledger.expect_equal()


@only_mysql
def test_wrong_password_and_database_are_named_without_the_secret(ledger, mysql_source):
    ledger.tailrace.secrets.append("not-the-password")
    ledger.source_url = mysql_source.url(password="not-the-password")
    ledger.sync_fails("password")
    ledger.source_url = mysql_source.url().replace("/shop", "/shoq")
    ledger.sync_fails("shoq")


@pytest.mark.parametrize("kind", mysql.USUAL_KINDS)
def test_tls_is_used_and_its_certificate_checked(kind, target, tailrace, tmp_path):
    def certificate(name):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        subject = ["-subj", f"/CN={LOOPBACK}", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files], check=True)
        return str(tmp_path / f"{name}.pem")

    ours, other = certificate("ours"), certificate("other")
    with (
        mysql.new_server(kind, {"ssl_cert": ours, "ssl_key": str(tmp_path / "ours.key")}) as server,
        closing(mysql.new_source(server)) as source,
    ):
        source.run(f"ALTER USER {source.account} REQUIRE SSL; CREATE TABLE ledger (n int)")

        def pipeline(options):
            source.options = options
            return Pipeline(tailrace, source, target)

        pipeline({"ssl-mode": "disabled"}).sync_fails("denied")
        pipeline({"ssl-ca": other}).sync_fails("certificate", "ssl-ca")
        for options in ({"ssl-ca": ours}, {"ssl-mode": "required"}, {}):
            source.run("INSERT INTO ledger VALUES (1)")
            pipeline(options).sync()
            pipeline(options).expect_equal()


@pytest.mark.parametrize("mysql_kind", ["mariadb"])
def test_required_tls_is_not_given_up(ledger, mysql_source):
    mysql_source.options["ssl-mode"] = "required"
    ledger.source_url = mysql_source.url()
    ledger.sync_fails("TLS|SSL")


def test_what_the_stream_showed_just_before_a_stop_is_still_warned_of(ledger, mysql_source, target):
    mysql_source.options |= {"zero_dates": "null", "statements": "warn"}
    ledger.source_url = mysql_source.url()
    mysql_source.run("ALTER TABLE ledger ADD day date; CREATE TABLE inbox (id int)")
    ledger.flags = ["--tables", "ledger"]
    run = ledger.start()
    ledger.wait_until_equal("ledger")
    mysql_source.run("SET binlog_format = STATEMENT; INSERT INTO inbox VALUES (7); SET binlog_format = ROW")
    mysql_source.run("SET sql_mode = ''; INSERT INTO ledger VALUES (2, '0000-00-00')")
    wait_for(lambda: target.run("SELECT count(*) FROM shop.ledger") == ["2"], "the row")
    run.stop()
    assert [run.messages("warning").count(words) for words in ("without its rows", "became NULL")] == [1, 1], run
