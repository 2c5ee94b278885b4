"""A slot or a target that belongs to someone else is noticed, not overwritten."""

import shutil

from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.wait import wait_for


def test_slot_of_another_data_directory_is_not_taken_over(ledger, source, new_target, tmp_path):
    ledger.sync()
    source.run("INSERT INTO ledger VALUES (2)")
    with Tailrace(tmp_path / "second") as second:
        newcomer = Pipeline(second, source, new_target("second"))
        newcomer.sync_fails("tailrace_shop", "--name|drop")
        newcomer.sync("--name", "second")
        newcomer.expect_equal()
    ledger.sync()
    ledger.expect_equal()


def test_target_of_another_log_is_not_overwritten(ledger, source, target, tailrace):
    ledger.sync()
    shutil.rmtree(tailrace.data)
    source.drop_slots()
    source.run("DROP PUBLICATION tailrace_shop; UPDATE ledger SET n = 2")
    ledger.sync_fails("another|different|rows")
    assert target.run("SELECT n FROM ledger") == ["1"]


def test_target_ahead_of_a_restored_log_is_not_overwritten(ledger, source, target, tailrace, tmp_path):
    """Source and log go back together, so only the target can tell. The offsets are then used a second time."""
    ledger.sync()
    source.back_up(tmp_path / "source")
    shutil.copytree(tailrace.data, tmp_path / "log")
    source.run("INSERT INTO ledger VALUES (2)")
    ledger.sync()

    source.restore(tmp_path / "source")
    shutil.rmtree(tailrace.data)
    shutil.move(tmp_path / "log", tailrace.data)
    for number in (30, 40, 50):
        source.run(f"INSERT INTO ledger VALUES ({number})")
        Pipeline(tailrace, source).sync()
    ledger.sync_fails("mirror", "log")
    assert target.run("SELECT n FROM ledger ORDER BY n") == ["1", "2"]


def test_checkpoint_moved_by_a_second_writer_is_noticed(ledger, source, target):
    """The other writer puts rows and checkpoint back. Committing blindly on top of that would leave a gap."""
    run = ledger.start()
    ledger.catch_up()
    target.run("CREATE TEMPORARY TABLE earlier AS TABLE tailrace.checkpoints")
    source.run("INSERT INTO ledger VALUES (2)")
    ledger.catch_up()

    columns = target.run(
        "SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = 'earlier'::regclass AND attnum > 0"
    )
    assignments = ", ".join(f"{column} = earlier.{column}" for column in columns)
    target.run(f"UPDATE tailrace.checkpoints SET {assignments} FROM earlier; DELETE FROM ledger WHERE n = 2")
    source.run("INSERT INTO ledger VALUES (3)")

    # It may stop, or go on from the checkpoint that it finds.
    wait_for(lambda: not run.running or not ledger.differences(), lambda: f"the checkpoint to be noticed:\n{run}")
    if not run.running:
        run.fails("checkpoint|writer")
        assert target.run("SELECT n FROM ledger") == ["1"]
        ledger.sync()
    ledger.expect_equal()
