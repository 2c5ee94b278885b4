"""Throw-away MySQL and MariaDB servers on loopback, for tests and benchmarks."""

import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import pymysql
from pymysql.constants import CLIENT

from tools.dev.folders import cache_dir
from tools.dev.lock import locked
from tools.servers import folders, mysql_install
from tools.servers.mysql_install import MARIADB
from tools.servers.ports import Port
from tools.servers.postgres import PASSWORD
from tools.servers.watchdog import Watchdog

LOOPBACK = "127.0.0.1"
SUPERUSER = "root"

_DEADLINE_SECONDS = 120
_SHARED_SETTINGS = {
    "bind_address": LOOPBACK,
    "skip_name_resolve": "ON",
    "log_bin": "binlog",
    "relay_log": "relay",
    "binlog_format": "ROW",
    "binlog_row_metadata": "FULL",
    "character_set_server": "utf8mb4",
    "default_time_zone": "+00:00",
    "max_allowed_packet": "256M",
    "performance_schema": "OFF",
    "innodb_buffer_pool_size": "64M",
    "innodb_use_native_aio": "OFF",
    "secure_file_priv": "",
}
_MYSQL_SETTINGS = {
    "gtid_mode": "ON",
    "enforce_gtid_consistency": "ON",
    "mysqlx": "OFF",
    "innodb_redo_log_capacity": "32M",
}
_MARIADB_SETTINGS = {"log_slave_updates": "ON", "innodb_log_file_size": "32M"}
# A data directory is made for one value of each.
_FIXED_SETTINGS = ("lower_case_table_names",)
_ACCOUNTS = f"""
CREATE OR REPLACE USER {SUPERUSER}@'{LOOPBACK}' IDENTIFIED BY '{PASSWORD}';
GRANT ALL ON *.* TO {SUPERUSER}@'{LOOPBACK}' WITH GRANT OPTION;
ALTER USER {SUPERUSER}@localhost IDENTIFIED BY '{PASSWORD}';
"""


class MysqlServer:
    """Made and started on entering a `with` block; stopped and deleted on leaving it, or if this process dies.

    `version` is one of mysql_install.VERSIONS. The port, which is also the server's id, stays the same across restarts.
    """

    port: int
    data_dir: Path
    socket_path: Path
    log_path: Path

    def __init__(self, version: str = mysql_install.USUAL, settings: dict[str, str] | None = None) -> None:
        self.version = version
        self.is_mariadb = version == MARIADB
        self.settings = _default_settings(version) | (settings or {})
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = Path(tempfile.mkdtemp(prefix="tailrace-mysql-", dir=folders.parent()))
            self._watchdog = cleanup.enter_context(closing(Watchdog(folder, signal.SIGKILL)))
            self.port = cleanup.enter_context(closing(Port())).number
            self.data_dir = folder / "data"
            self.socket_path = folder / "socket"
            self.log_path = folder / "mysqld.log"
            fixed = {name: self.settings[name] for name in _FIXED_SETTINGS if name in self.settings}
            subprocess.run(["cp", "-R", "--sparse=always", _template(self.version, fixed), self.data_dir], check=True)
            cleanup.callback(self.stop, crash=True)
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def pid(self) -> int:
        if not self._process:
            raise RuntimeError("MySQL is not running")
        return self._process.pid

    @property
    def has_gtids(self) -> bool:
        return self.is_mariadb or self.settings["gtid_mode"] == "ON"

    def start(self) -> None:
        """Returns once the server accepts connections. Does nothing if it is running."""
        if self._process and self._process.poll() is None:
            return
        own = {
            "port": self.port,
            "server_id": self.port,
            "socket": self.socket_path,
            "pid_file": self.data_dir.with_name("pid"),
            "tmpdir": self.data_dir.parent,
        }
        # A crash leaves the socket's lock, with a process id that may be in use again.
        self.socket_path.with_suffix(".lock").unlink(missing_ok=True)
        with self.log_path.open("ab") as log:
            # In a session of its own, so that Ctrl-C leaves the order of shutdown to us.
            self._process = subprocess.Popen(
                _command(self.version, self.data_dir, own | self.settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=mysql_install.variables(self.version),
                start_new_session=True,
            )
        self._watchdog.watch(self._process.pid)
        deadline = time.monotonic() + _DEADLINE_SECONDS
        while not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(crash=True)
                raise RuntimeError(f"MySQL {self.version} did not start:\n{self._log_tail()}")
            time.sleep(0.02)

    def stop(self, crash: bool = False) -> None:
        """Returns once the server has ended."""
        if not self._process:
            return
        self._process.send_signal(signal.SIGKILL if crash else signal.SIGTERM)
        try:
            self._process.wait(_DEADLINE_SECONDS)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"MySQL {self.version} did not stop:\n{self._log_tail()}") from None
        self._process = None
        self._watchdog.watch(None)

    def restart(self, crash: bool = False) -> None:
        self.stop(crash)
        self.start()

    def url(self, database: str, user: str = SUPERUSER, password: str | None = None) -> str:
        login = f"{quote(user, safe='')}:{quote(PASSWORD if password is None else password, safe='')}"
        return f"mysql://{login}@{LOOPBACK}:{self.port}/{quote(database, safe='')}"

    def connect(self, database: str | None = None, user: str = SUPERUSER, **options: Any) -> Any:
        """A pymysql connection in autocommit mode, which takes several statements at once."""
        return pymysql.connect(
            host=LOOPBACK,
            port=self.port,
            user=user,
            password=PASSWORD,
            database=database,
            charset="utf8mb4",
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            **({"ssl_disabled": True} | options),
        )

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of the last statement, run as the superuser on a new connection."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            return list(rows)

    def binlog_end(self) -> tuple[str, int]:
        """The file and offset at which the next event will be written."""
        name, size, *_ = self.query("SHOW BINARY LOGS")[-1]
        return name, size

    def forget_binlog(self) -> None:
        """Deletes its files, and the record of GTIDs."""
        self.query("RESET MASTER" if self.version in ("8.0", MARIADB) else "RESET BINARY LOGS AND GTIDS")

    def _ready(self) -> bool:
        # Over the socket, which is let in even where TLS is required.
        try:
            self.connect(unix_socket=str(self.socket_path)).close()
        except pymysql.OperationalError:
            return False
        return True

    def _log_tail(self) -> str:
        return "\n".join(self.log_path.read_text(errors="replace").splitlines()[-20:])


class MysqlReplica(MysqlServer):
    """Follows `primary` by GTID from the start of its binlog, and logs what it applies."""

    def __init__(self, primary: MysqlServer, settings: dict[str, str] | None = None) -> None:
        super().__init__(primary.version, primary.settings | (settings or {}))
        self.primary = primary

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            super().__enter__()
            cleanup.push(self)
            self.follow(self.primary)
            cleanup.pop_all()
        return self

    def follow(self, primary: MysqlServer) -> None:
        self.primary = primary
        word = "MASTER" if self.is_mariadb else "SOURCE"
        values = {"HOST": LOOPBACK, "PORT": primary.port, "USER": SUPERUSER, "PASSWORD": PASSWORD, "CONNECT_RETRY": 1}
        login = ", ".join(f"{word}_{name} = {value!r}" for name, value in values.items())
        if self.is_mariadb:
            change = f"CHANGE MASTER TO {login}, MASTER_USE_GTID = slave_pos"
        else:
            by_gtid = int(primary.has_gtids)
            change = (
                f"CHANGE REPLICATION SOURCE TO {login}, GET_SOURCE_PUBLIC_KEY = 1, SOURCE_AUTO_POSITION = {by_gtid}"
            )
        self.query(f"STOP REPLICA; {change}; START REPLICA")

    def catch_up(self) -> None:
        """Returns once it has applied all that the primary has logged."""
        name, offset = self.primary.binlog_end()
        function = "MASTER_POS_WAIT" if self.is_mariadb else "SOURCE_POS_WAIT"
        ((events,),) = self.query(f"SELECT {function}('{name}', {offset}, {_DEADLINE_SECONDS})")
        if events is None or events < 0:
            raise RuntimeError(f"the replica did not catch up:\n{self._log_tail()}")

    def promote(self) -> None:
        """Stops following. The primary is left as it is."""
        self.query("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF")


def _default_settings(version: str) -> dict[str, str]:
    return _SHARED_SETTINGS | (_MARIADB_SETTINGS if version == MARIADB else _MYSQL_SETTINGS)


def _command(version: str, data_dir: Path, settings: dict[str, Any]) -> list[str]:
    given = {"basedir": mysql_install.base_dir(version), "datadir": data_dir} | settings
    if os.geteuid() == 0:
        given["user"] = "root"
    program = str(mysql_install.program(version, "mysqld"))
    return [program, "--no-defaults", *(f"--{name}={value}" for name, value in given.items())]


def _template(version: str, fixed: dict[str, str]) -> Path:
    """A new server's data directory, which takes far longer to make than to copy."""
    settings = {name: value for name, value in _default_settings(version).items() if name.startswith("innodb")} | fixed
    recipe = repr((mysql_install.base_dir(version), settings, _ACCOUNTS))
    folder = cache_dir() / f"mysql-data-{version}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with locked(folder.with_name(f"{folder.name}.lock"), f"making a data directory for MySQL {version}"):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            _initialise(version, folder / "data", settings)
            (folder / ".complete").touch()
    return folder / "data"


def _initialise(version: str, data_dir: Path, settings: dict[str, str]) -> None:
    if version == MARIADB:
        data_dir.mkdir()
        # What mariadb-install-db does, which cannot be run from an unpacked package.
        scripts = ("mysql_system_tables.sql", "mysql_performance_tables.sql", "mysql_system_tables_data.sql")
        tables = [next(mysql_install.base_dir(version).glob(f"share/*/{name}")).read_text() for name in scripts]
        opening = "CREATE DATABASE IF NOT EXISTS mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n"
        script = "".join([opening, *tables, "FLUSH PRIVILEGES;", _ACCOUNTS])
        arguments = ["--bootstrap"]
    else:
        script = ""
        accounts = data_dir.with_name("accounts.sql")
        accounts.write_text(_ACCOUNTS.replace("OR REPLACE ", ""))
        arguments = ["--initialize-insecure", "--skip-log-bin", f"--init-file={accounts}"]
    command = [*_command(version, data_dir, settings), *arguments]
    env = mysql_install.variables(version)
    result = subprocess.run(command, input=script, env=env, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"MySQL {version} made no data directory:\n{result.stdout}{result.stderr}")
    # Each server then draws a UUID of its own.
    (data_dir / "auto.cnf").unlink(missing_ok=True)
