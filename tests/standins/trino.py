"""A real Trino of two nodes on loopback, with Iceberg tables in a folder.

To keep one running for several runs of pytest: `python -m tests.standins.trino FOLDER`, and set HEADWATER_TEST_TRINO to
that folder.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.standins.servers import HOST, free_port, unavailable, wait_for

SERVER = Path(__file__).parents[2] / ".trino/opt/trino-server"
NODES = ("coordinator", "worker")


class Cluster:
    def __init__(self, folder):
        self.folder, self.files = Path(folder), Path(folder, "iceberg")

    @property
    def port(self):
        return int((self.folder / "port").read_text())

    @property
    def connection(self):
        return json.dumps({"conn_type": "trino", "host": HOST, "port": self.port, "login": "headwater"})

    def rows(self, sql):
        import trino

        with trino.dbapi.connect(HOST, self.port, "test", catalog="iceberg") as connection:
            return list(map(tuple, connection.cursor().execute(sql).fetchall()))

    def paths_of(self, prefix):
        """Returns the folder of each schema that starts so, and the file that describes it."""
        return [path for pattern in (f"*/{prefix}*", f"*/.{prefix}*") for path in self.folder.glob(pattern)]

    def remove_schemas(self, prefix):
        for path in self.paths_of(prefix):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def configure(self):
        if not SERVER.is_dir():
            unavailable("Trino is not installed: run `make test-trino`")
        self.files.mkdir(parents=True)
        (self.folder / "port").write_text(str(free_port()))
        (plugins := self.folder / "plugins").mkdir()
        for name in ("hive", "iceberg"):
            (plugins / name).symlink_to(SERVER / "plugin" / name)
        for node in NODES:
            is_coordinator = node == "coordinator"
            config = {
                "coordinator": str(is_coordinator).lower(),
                "http-server.http.port": self.port if is_coordinator else free_port(),
                "http-server.log.enabled": "false",
                "discovery.uri": f"http://{HOST}:{self.port}",
                "node.environment": "test",
                "node.id": node,
                "node.bind-ip": HOST,
                "node.internal-address": HOST,
                "plugin.dir": plugins,
                "query.remote-task.max-error-duration": "5s",
                "query.max-history": 20,
                "query.min-expire-age": "10s",
            }
            self._write(f"{node}/etc/config.properties", config)
            self._write(f"{node}/etc/log.properties", {"io": "WARN", "org": "WARN"})
            iceberg = {"connector.name": "iceberg", "iceberg.catalog.type": "TESTING_FILE_METASTORE"}
            hive = {"connector.name": "hive", "hive.metastore": "file", "hive.allow-drop-table": "true"}
            for name, catalog in (("iceberg", iceberg), ("hive", hive)):
                metastore = {"hive.metastore.catalog.dir": (self.folder / name).as_uri()}
                self._write(f"{node}/etc/catalog/{name}.properties", catalog | metastore)

    def _write(self, path, settings):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def start(self, *nodes):
        """The quick compiler alone, and one thread for garbage, leave most of two cores to the queries."""
        options = ["-Xmx3G", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=400M"]
        options += ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
        options += ["-Dlog.levels-file=etc/log.properties", "-Duser.timezone=America/New_York"]
        for node in nodes:
            with (self.folder / node / "log").open("a") as log:
                command = ["java", "-cp", f"{SERVER}/lib/*", *options, "io.trino.server.TrinoServer"]
                process = subprocess.Popen(command, cwd=self.folder / node, stdout=log, stderr=log)
            (self.folder / node / "pid").write_text(str(process.pid))
        wait_for(self._is_ready, f"Trino, whose logs are in {self.folder}")

    def _is_ready(self):
        from trino.exceptions import Error, HttpError

        with suppress(Error, HttpError):
            return self.rows("select count(*) from system.runtime.nodes where state = 'active'") == [(len(NODES),)]
        return False

    def kill(self, *nodes):
        for node in nodes:
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                process = psutil.Process(int((self.folder / node / "pid").read_text()))
                process.kill()
                process.wait(30)


@contextmanager
def trino_cluster(folder):
    if running := os.environ.get("HEADWATER_TEST_TRINO"):
        yield Cluster(running)
        return
    (cluster := Cluster(folder)).configure()
    try:
        cluster.start(*NODES)
        yield cluster
    finally:
        cluster.kill(*NODES)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), trino_cluster(Path(sys.argv[1]).absolute()) as started:
        print(f"export AIRFLOW_CONN_HEADWATER_TEST_TRINO='{started.connection}'", flush=True)
        signal.pause()
