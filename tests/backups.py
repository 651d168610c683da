"""Backs a workspace's warehouse up, restores it and loses it, as whoever runs the database would."""

import shutil
from contextlib import contextmanager
from uuid import uuid4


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


@contextmanager
def backups_of(workspace, request, folder):
    settings = workspace.services.profile.warehouse
    if settings.engine == "duckdb":
        yield FileBackups(workspace.root / settings.path, folder)
        return
    import psycopg

    roles = filter(None, [settings, workspace.services.profile.ledger])

    with psycopg.connect(request.getfixturevalue("postgres_uri"), autocommit=True) as server:
        backups = PostgresBackups(
            server, [workspace.services.connections.get(each.connection).schema for each in roles]
        )
        yield backups
        for backup in list(backups.taken):
            backups.discard(backup)
