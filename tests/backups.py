"""Backs a workspace's warehouse up, restores it and loses it, as whoever runs the database would."""

import shutil
from contextlib import contextmanager
from uuid import uuid4

from headwater.engines.interface import TABLE_SCHEMAS


class FileBackups:
    def __init__(self, file, folder):
        self.file, self.folder = file, folder

    def take(self):
        return shutil.copyfile(self.file, self.folder / uuid4().hex)

    def restore(self, backup):
        self.lose()
        shutil.copyfile(backup, self.file)

    def lose(self):
        for each in self.file.parent.glob(f"{self.file.name}*"):
            shutil.rmtree(each) if each.is_dir() else each.unlink()

    def discard(self, backup):
        backup.unlink()


class PostgresBackups:
    """A backup has the warehouse's database and, if there is one, the ledger's."""

    def __init__(self, server, databases):
        self.server, self.databases, self.taken = server, databases, []

    def take(self):
        self.taken.append(backup := tuple(f"{each}_{uuid4().hex[:6]}" for each in self.databases))
        for database, copy in zip(self.databases, backup, strict=True):
            self.server.execute("select pg_terminate_backend(pid) from pg_stat_activity where datname = %s", [database])
            self.server.execute(f"create database {copy} template {database}")
        return backup

    def restore(self, backup, only=None):
        for at, (database, copy) in enumerate(zip(self.databases, backup, strict=True)):
            if only in (None, at):
                self.server.execute(f"drop database {database} with (force)")
                self.server.execute(f"create database {database} template {copy}")

    def lose(self):
        self.restore(["template1"] * len(self.databases))

    def discard(self, backup):
        self.taken.remove(backup)
        for copy in backup:
            self.server.execute(f"drop database {copy}")


class BigQueryBackups:
    """A backup has the ledger's database, a copy of each table in one more dataset, and the text of each view."""

    def __init__(self, datasets, ledger):
        self.datasets, self.client, self.ledger = datasets, datasets.client, ledger

    @property
    def taken(self):
        return [(each, {}, {}) for each in self.ledger.taken]

    def _everything(self):
        return [name for schema in TABLE_SCHEMAS for name in self.datasets.tables_in(schema)]

    def _copy(self, targets):
        for source, target in targets:
            self.client.copy_table(self.datasets.id_of(source), self.datasets.id_of(target)).result()

    def take(self):
        self.datasets.require("backups")
        views = {name: self.datasets.get(name).view_query for name in self._everything()}
        copies = {name: f"backups.t{uuid4().hex}" for name, view in views.items() if not view}
        self._copy(copies.items())
        return self.ledger.take(), copies, {name: view for name, view in views.items() if view}

    def restore(self, backup, only=None):
        from google.cloud.bigquery import Table

        ledger, copies, views = backup
        if only != 0:
            self.ledger.restore(ledger)
        if only != 1:
            for name in self._everything():
                self.datasets.delete(name)
            for schema in TABLE_SCHEMAS:
                self.datasets.require(schema)
            self._copy((copy, name) for name, copy in copies.items())
            for name, select in views.items():
                (view := Table(self.datasets.id_of(name))).view_query = select
                self.client.create_table(view)

    def lose(self):
        self.restore((["template1"], {}, {}))

    def discard(self, backup):
        self.ledger.discard(backup[0])


class TrinoBackups:
    """A backup has the ledger's database, and a copy of the folders in which Trino has the schemas."""

    def __init__(self, cluster, prefix, folder, ledger):
        self.cluster, self.prefix, self.folder, self.ledger = cluster, prefix, folder, ledger

    @property
    def taken(self):
        return [(each, None) for each in self.ledger.taken]

    def take(self):
        folder = self.folder / uuid4().hex
        for path in self.cluster.paths_of(self.prefix):
            (copy := folder / path.relative_to(self.cluster.folder)).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
        return self.ledger.take(), folder

    def restore(self, backup, only=None):
        ledger, folder = backup
        if only != 0:
            self.ledger.restore(ledger)
        if only != 1:
            self.cluster.remove_schemas(self.prefix)
            if folder:
                shutil.copytree(folder, self.cluster.folder, dirs_exist_ok=True)

    def lose(self):
        self.restore((["template1"], None))

    def discard(self, backup):
        self.ledger.discard(backup[0])


@contextmanager
def backups_of(workspace, request, folder):
    settings = workspace.services.profile.warehouse
    if settings.engine == "duckdb":
        yield FileBackups(workspace.root / settings.path, folder)
        return
    import psycopg

    roles = [each for each in (settings, workspace.services.profile.ledger) if each and each.engine == "postgres"]

    with psycopg.connect(request.getfixturevalue("postgres_uri"), autocommit=True) as server:
        backups = PostgresBackups(
            server, [workspace.services.connections.get(each.connection).schema for each in roles]
        )
        if settings.engine == "bigquery":
            backups = BigQueryBackups(workspace.warehouse.datasets, backups)
        if settings.engine == "trino":
            backups = TrinoBackups(request.getfixturevalue("trino"), settings.schema_prefix, folder, backups)
        yield backups
        for backup in list(backups.taken):
            backups.discard(backup)
