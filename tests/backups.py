"""Backs a workspace's warehouse up, restores it and loses it, as whoever runs the database would."""

import json
import os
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
    def __init__(self, server, database):
        self.server, self.database, self.taken = server, database, []

    def take(self):
        self.taken.append(backup := f"{self.database}_{uuid4().hex[:6]}")
        self.server.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity where datname = %s", [self.database]
        )
        self.server.execute(f"create database {backup} template {self.database}")
        return backup

    def restore(self, backup):
        self.server.execute(f"drop database {self.database} with (force)")
        self.server.execute(f"create database {self.database} template {backup}")

    def lose(self):
        self.restore("template1")

    def discard(self, backup):
        self.taken.remove(backup)
        self.server.execute(f"drop database {backup}")


@contextmanager
def backups_of(workspace, request, folder):
    settings = workspace.services.profile.warehouse
    if settings.engine == "duckdb":
        yield FileBackups(workspace.root / settings.path, folder)
        return
    import psycopg

    with psycopg.connect(request.getfixturevalue("postgres_uri"), autocommit=True) as server:
        backups = PostgresBackups(server, json.loads(os.environ["AIRFLOW_CONN_HEADWATER_WAREHOUSE"])["schema"])
        yield backups
        for backup in list(backups.taken):
            backups.discard(backup)
