"""A throw-away Postgres server for tests, the demo and benchmarks."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import psycopg

from tools.servers import folders, postgres_install
from tools.servers.ports import Port
from tools.servers.watchdog import Watchdog

# Distinctive, so that a test can search output for it.
PASSWORD = "Sluice-gate-7f3a9c"

type StopMode = Literal["fast", "immediate"]

_STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_DEADLINE_SECONDS = 120
_DEFAULT_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "wal_level": "logical",
    "max_connections": "200",
    "max_replication_slots": "64",
    "max_wal_senders": "64",
    "password_encryption": "scram-sha-256",
    "timezone": "UTC",
    "log_timezone": "UTC",
}


class PostgresServer:
    """Made and started on entering a `with` block; stopped and deleted on leaving it, or if this process dies.

    `settings` go in postgresql.conf, so ALTER SYSTEM overrides them. The port stays the same across restarts.
    """

    port: int
    data_dir: Path
    log_path: Path

    def __init__(self, version: int, settings: dict[str, str] | None = None) -> None:
        self.version = version
        self.bin_dir = postgres_install.bin_dir(version)
        self._settings = _DEFAULT_SETTINGS | (settings or {})
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = _make_folder()
            self._watchdog = Watchdog(folder, _STOP_SIGNALS["immediate"])
            cleanup.callback(self._watchdog.close)
            port = Port()
            cleanup.callback(port.close)
            self.port = port.number
            self.data_dir = folder / "data"
            self.log_path = folder / "postgres.log"
            self._make_data()
            cleanup.callback(self.stop, "immediate")
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def pid(self) -> int:
        """The postmaster's process id."""
        if not self._process:
            raise RuntimeError("Postgres is not running")
        return self._process.pid

    def start(self) -> None:
        """Returns once the server accepts connections. Does nothing if it is running."""
        if self._process and self._process.poll() is None:
            return
        command = [self.bin_dir / "postgres", "-D", self.data_dir, "-p", str(self.port)]
        with self.log_path.open("ab") as log:
            # In a session of its own, so that Ctrl-C leaves the order of shutdown to us.
            self._process = subprocess.Popen(
                [str(word) for word in command], stdout=log, stderr=log, start_new_session=True, **_as_server_user()
            )
        self._watchdog.watch(self._process.pid)
        deadline = time.monotonic() + _DEADLINE_SECONDS
        while not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop("immediate")
                raise RuntimeError(f"Postgres {self.version} did not start:\n{self._log_tail()}")
            time.sleep(0.01)

    def stop(self, mode: StopMode = "fast") -> None:
        """Returns once the server has ended. "immediate" is a crash: the next start recovers from the WAL."""
        if not self._process:
            return
        self._process.send_signal(_STOP_SIGNALS[mode])
        try:
            self._process.wait(_DEADLINE_SECONDS)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"Postgres {self.version} did not stop:\n{self._log_tail()}") from None
        self._process = None
        self._watchdog.watch(None)

    def restart(self, mode: StopMode = "fast") -> None:
        self.stop(mode)
        self.start()

    def url(self, database: str = "postgres", user: str = "postgres", password: str | None = None) -> str:
        login = f"{quote(user, safe='')}:{quote(PASSWORD if password is None else password, safe='')}"
        return f"postgres://{login}@127.0.0.1:{self.port}/{quote(database, safe='')}"

    def connect(self, database: str = "postgres", user: str = "postgres") -> psycopg.Connection:
        return psycopg.connect(self.url(database, user), autocommit=True)

    def _make_data(self) -> None:
        password_file = self.data_dir.with_name("password")
        password_file.write_text(PASSWORD)
        password_file.chmod(0o644)
        options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        self._run("initdb", *options, f"--pwfile={password_file}", self.data_dir)
        self._write_settings()

    def _run(self, program: str, *arguments: str | Path) -> None:
        command = [self.bin_dir / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **_as_server_user())
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")

    def _write_settings(self) -> None:
        path = self.data_dir / "postgresql.conf"
        # Every process reads the file at each reload, and most of it is comments.
        lines = [line for line in path.read_text().splitlines() if line.partition("#")[0].strip()]
        for name, value in self._settings.items():
            escaped = value.replace("\\", "\\\\").replace("'", "''")
            lines.append(f"{name} = '{escaped}'")
        path.write_text("\n".join([*lines, ""]))

    def _ready(self) -> bool:
        """Reads the postmaster's status as pg_ctl does, which needs no password and no free connection."""
        try:
            lines = (self.data_dir / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) >= 8 and lines[0] == str(self.pid) and lines[7].strip() in ("ready", "standby")

    def _log_tail(self) -> str:
        return "\n".join(self.log_path.read_text(errors="replace").splitlines()[-20:])


class PostgresStandby(PostgresServer):
    """A streaming standby of `primary`, through the physical slot `slot` there, which stays when the standby goes.

    It can be decoded from (16 and later), and it keeps copies of the primary's failover slots (17 and later).
    """

    def __init__(self, primary: PostgresServer, settings: dict[str, str] | None = None, slot: str = "standby") -> None:
        following = {
            "primary_conninfo": f"{primary.url()}?application_name={slot}",
            "primary_slot_name": slot,
            "hot_standby_feedback": "on",
            "wal_receiver_status_interval": "1s",
            "wal_retrieve_retry_interval": "200ms",
        }
        if primary.version >= 17:
            following["sync_replication_slots"] = "on"
        super().__init__(primary.version, primary._settings | following | (settings or {}))
        self.primary = primary
        self.slot = slot

    def promote(self) -> None:
        """Returns once it takes writes. The primary is left as it is."""
        with self.connect() as admin:
            # A standby's own setting names a slot that it does not have, which would hold its streams back for good.
            if self.version >= 17:
                admin.execute("ALTER SYSTEM RESET synchronized_standby_slots")
                admin.execute("SELECT pg_reload_conf()")
            if admin.execute("SELECT pg_promote(true, %s)", [_DEADLINE_SECONDS]).fetchone() != (True,):
                raise RuntimeError(f"the standby was not promoted:\n{self._log_tail()}")

    def _make_data(self) -> None:
        options = ["--checkpoint=fast", "--no-sync", "--no-manifest", "--create-slot", f"--slot={self.slot}"]
        self._run("pg_basebackup", *options, f"--dbname={self.primary.url()}", f"--pgdata={self.data_dir}")
        self._write_settings()
        (self.data_dir / "standby.signal").touch()


def _server_user() -> pwd.struct_passwd | None:
    """Postgres refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _as_server_user() -> dict[str, Any]:
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, "stdin": subprocess.DEVNULL}
    if user := _server_user():
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    return options


def _make_folder() -> Path:
    user = _server_user()
    private_temp = user and not postgres_install.open_to_all(Path(tempfile.gettempdir()))
    folder = Path(
        tempfile.mkdtemp(prefix="tailrace-postgres-", dir=folders.parent() or ("/tmp" if private_temp else None))
    )
    if user:
        shutil.chown(folder, user.pw_uid, user.pw_gid)
    return folder
