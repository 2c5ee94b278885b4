"""The installed command and module, with the build's folders out of reach."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.test_credentials import turn_on_tls
from tests.package.installation import BUILD_FOLDERS, private_mounts, succeed
from tools.dev.folders import ROOT
from tools.package import elf, metadata

OTHERS = ["pyarrow", "pyarrow.compute", "pyarrow.parquet", "duckdb", "pandas", "polars", "ssl", "sqlite3"]
IMPORT_ORDERS = {
    "first": ["tailrace", *OTHERS],
    "last": [*OTHERS, "tailrace"],
    "first_and_global": ["global", "tailrace", *OTHERS],
    "last_and_global": ["global", *OTHERS, "tailrace"],
}


def expect_nothing_of_the_build(maps):
    assert "libarrow-tailrace" in maps
    assert not [folder for folder in BUILD_FOLDERS if f"{folder}/" in maps]


def test_sync_once_makes_an_equal_copy(installed_shop, source):
    installed_shop.sync()
    source.run("UPDATE items SET label = big() WHERE id < 4; DELETE FROM items WHERE id = 9")
    installed_shop.sync()
    installed_shop.expect_equal()


def test_the_command_becomes_the_program(installed, installed_shop):
    run = installed_shop.start()
    installed_shop.catch_up()
    process = Path(f"/proc/{run.process.pid}")
    assert (process / "exe").readlink() == installed.package / "bin" / "tailrace"
    expect_nothing_of_the_build((process / "maps").read_text())
    run.stop(signal.SIGINT)


def test_tls_trusts_the_systems_certificates(installed, installed_shop, source, tmp_path):
    certificate = turn_on_tls(source)
    installed_shop.source_url = f"{source.url()}?sslrootcert=system"
    installed_shop.sync_fails("certificate")

    system_folder = Path("/etc/ssl/certs")
    if not (private_mounts() and system_folder.is_dir()):
        pytest.skip("cannot show the program other certificates than this machine's")
    trusted = tmp_path / "certs"
    trusted.mkdir()
    shutil.copy(certificate, trusted)
    succeed([shutil.which("openssl"), "rehash", trusted], tmp_path)
    installed.launcher("tailrace", {system_folder: trusted})
    installed_shop.sync()
    installed_shop.expect_equal()


@pytest.mark.parametrize("mysql_kind", ["mysql"])
def test_it_logs_in_to_mysql(installed, from_mysql, mysql_source, monkeypatch):
    """With the server's usual method, which is a plug-in of the client's library."""
    monkeypatch.setenv("TAILRACE_BIN", str(installed.launcher("tailrace")))
    assert mysql_source.run("SELECT plugin FROM mysql.user WHERE user = 'capture'") == ["caching_sha2_password"]
    mysql_source.run("CREATE TABLE items (id int PRIMARY KEY, label text); INSERT INTO items VALUES (1, 'é')")
    from_mysql.sync()
    from_mysql.expect_equal()


def test_the_demo_passes(installed):
    env = {**os.environ, "TAILRACE_BIN": str(installed.launcher("tailrace"))}
    command = [sys.executable, "-m", "tools.demo", "--seconds", "1"]
    demo = subprocess.run(command, cwd=installed.folder, env=env, capture_output=True, text=True, check=False)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "The copy is exact" in demo.stdout


def test_the_example_passes(installed):
    installed.python(shutil.copy(ROOT / "examples" / "replay.py", installed.folder))


@pytest.mark.parametrize("order", IMPORT_ORDERS)
def test_the_module_works_beside_other_libraries(installed, order):
    script = shutil.copy(Path(__file__).with_name("neighbours.py"), installed.folder)
    expect_nothing_of_the_build(installed.python(script, *IMPORT_ORDERS[order]))


def test_every_version_is_the_projects(installed):
    show = "import importlib.metadata, tailrace; print(tailrace.__version__, importlib.metadata.version('tailrace'))"
    assert installed.python("-c", show).split() == [metadata.version()] * 2
    assert installed.python("-m", "tailrace", "--version").split() == ["tailrace", metadata.version()]


def test_stubs_and_licences_are_installed(installed):
    assert (installed.package / "py.typed").exists()
    assert (installed.package / "_native.pyi").exists()
    (notices,) = installed.package.parent.glob(f"tailrace-*.dist-info/licenses/{metadata.NOTICES}")
    for package in ("libarrow", "libduckdb", "libpq", "libstdcxx", "mariadb-connector-c", "nanobind", "openssl"):
        assert f"=\n{package} " in notices.read_text()


def test_no_file_names_the_build(installed):
    """This also holds where the build's folders cannot be hidden."""
    for file in installed.package.rglob("*"):
        if file.is_file():
            content = file.read_bytes()
            assert not [folder for folder in BUILD_FOLDERS if os.fsencode(folder) in content], file


def test_no_symbol_can_meet_another_copy(installed):
    for module in installed.package.glob("_native.*.so"):
        assert elf.read(module).defined == {"PyInit__native"}
    for name in ("arrow", "crypto", "duckdb", "stdc++"):
        (library,) = installed.package.glob(f"lib/lib{name}-tailrace.so*")
        assert {symbol.rpartition(".")[2] for symbol in elf.read(library).defined} == {"tailrace"}
