"""Starts real servers and emulators on loopback ports, and stops them."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

HOST = "127.0.0.1"
PASSWORD = "s3cret/pass@word"


def unavailable(reason):
    if os.environ.get("HEADWATER_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


@contextmanager
def serving(command, port, stop_signal=15, **options):
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log, **options) as process:

        def is_up():
            assert process.poll() is None, (log.seek(0), log.read().decode())[1]
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        try:
            wait_for(is_up, command[0])
            yield
        finally:
            process.send_signal(stop_signal)


@contextmanager
def postgres():
    """Yields the port. The user `headwater` needs PASSWORD."""
    found = [*filter(None, [shutil.which("initdb")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not found:
        unavailable("PostgreSQL's server programs are not installed")
    programs, port = Path(found[-1]).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        Path(folder, "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        # A collation that is not by code point, as on most servers.
        setup = ["-D", "data", "-U", "headwater", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"]
        setup += ["--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        subprocess.run([programs / "initdb", *setup], check=True, capture_output=True, **options)
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", folder, "-F"]
        with serving(command, port, stop_signal=2, **options):
            is_ready = [programs / "pg_isready", "-q", "-h", HOST, "-p", str(port)]
            wait_for(lambda: subprocess.run(is_ready, check=False).returncode == 0, "PostgreSQL")
            yield port


@contextmanager
def mariadb():
    """Yields the port. Any login is let in."""
    if not (program := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        unavailable("MariaDB's server is not installed")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        places = [f"--datadir={folder}", f"--socket={folder}/socket", f"--bind-address={HOST}", f"--port={port}"]
        settings = ["--skip-grant-tables", "--character-set-server=utf8mb4", f"--user={getpass.getuser()}"]
        with serving([program, "--no-defaults", *places, *settings], port):
            yield port


@contextmanager
def redis():
    if not shutil.which("redis-server"):
        unavailable("redis-server is not installed")
    port = free_port()
    with serving(["redis-server", "--bind", HOST, "--port", str(port), "--save", ""], port):
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def cloud_storage():
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", HOST, "--port", str(port), "--in-memory"]
    with tempfile.TemporaryDirectory() as folder, serving([*command, "--default-bucket", "lake"], port, cwd=folder):
        yield f"http://{HOST}:{port}"


@contextmanager
def bigquery():
    environment = Path(__file__).parents[2] / ".venv-bigquery"
    if not (environment / "bin/local-bigquery").exists():
        unavailable("local-bigquery is not installed: run `make test-cloud`")
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        # Where its DuckDB looks before it would download them.
        where = "import duckdb; print(*duckdb.sql('select version(), platform from pragma_platform()').fetchone())"
        version, platform = subprocess.check_output([environment / "bin/python", "-c", where], text=True).split()
        extensions = Path(home, ".duckdb/extensions", version, platform)
        extensions.mkdir(parents=True)
        for file in environment.rglob("*.duckdb_extension"):
            (extensions / file.name).symlink_to(file)
        command = [environment / "bin/python", "-P", Path(__file__).with_name("strict_bigquery.py")]
        command += ["--host", HOST, "--port", str(port), "--project", "test"]
        with serving([*command, "--grpc-port", str(free_port()), "--data-dir", home], port, env={"HOME": home}):
            yield f"http://{HOST}:{port}"
