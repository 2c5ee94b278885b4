"""The check command."""

import subprocess

from tools.servers.postgres import PASSWORD

OBJECTS = "SELECT relname, relreplident FROM pg_class UNION ALL SELECT nspname, 'n' FROM pg_namespace ORDER BY 1"


def test_lists_every_problem_at_once(shop, source, target):
    source.run("CREATE TABLE visits (page text)")
    source.admin("ALTER ROLE app NOREPLICATION")
    target.run("CREATE TABLE items (id int PRIMARY KEY, label text); INSERT INTO items VALUES (1, 'mine')")
    run = shop.check("--tables", "items,visits,nowhere").fails("visits", "nowhere", "ALTER ROLE", "items")
    assert run.stdout.count("problem:") >= 4, run
    assert run.stdout.count("fix:") >= run.stdout.count("problem:"), run


def test_says_which_of_several_targets_has_the_problem(shop, new_target):
    shop.targets.append(occupied := new_target("occupied"))
    occupied.run("CREATE TABLE items (id int PRIMARY KEY, label text); INSERT INTO items VALUES (1, 'mine')")
    assert "/mirror" not in shop.check().fails("/occupied", "not empty").messages("problem")
    shop.sync_fails("/occupied", "not empty")


def test_changes_nothing(shop, source, target, tailrace):
    source.run("CREATE TABLE visits (page text)")
    before = source.admin(OBJECTS), target.admin(OBJECTS)
    run = shop.check("--keyless", "full").succeeds()
    assert "problem:" not in run.output
    assert (source.admin(OBJECTS), target.admin(OBJECTS)) == before
    assert source.footprint() == []
    assert not tailrace.data.exists()


def test_passes_after_a_sync_has_filled_the_target(shop):
    shop.sync()
    assert "problem:" not in shop.check().succeeds().output


def test_script_makes_a_role_work_that_owns_nothing(shop, source):
    source.run('CREATE SCHEMA sales; CREATE TABLE sales."Big Orders" (id int PRIMARY KEY)')
    source.admin(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
    shop.source_url = source.url("reader")
    script = shop.check("--sql")
    assert script.wait() == 1, script

    psql = [source.server.bin_dir / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", source.url("postgres")]
    subprocess.run(psql, input=script.stdout, text=True, check=True)
    assert source.admin(
        "SELECT rolsuper, pg_has_role(oid, 'app', 'MEMBER') FROM pg_roles WHERE rolname = 'reader'"
    ) == ["f|f"]

    shop.check().succeeds()
    shop.sync()
    source.run('DELETE FROM items WHERE id = 1; INSERT INTO sales."Big Orders" VALUES (1)')
    shop.sync()
    shop.expect_equal()
