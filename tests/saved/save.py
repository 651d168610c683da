"""Saves a small project after each of these stories, in the format that the command line names."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from tests.standins import servers
from tests.workspace import GOLD, INGEST, Workspace

TILL = """
    type: files
    description: Sales, a file a day.
    schedule: "0 * * * *"
    max_file_megabytes: 1
    tables:
      till: {folder: till, apply: replace_file, columns: {item: text, sold: integer}}
"""


def plain(shop):
    """Two publications, a reject and a refused file."""
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3", "fig,south,-1")
    shop.run()
    shop.stock("apple,north,7", file="second.csv")
    shop.drop("items/odd.csv", "a,b\n1,2")
    shop.run()


def held(shop):
    """Gold and a source are held. Another source has a moved, a withdrawn and renamed, and an oversized file."""
    shop.write("include/sources/till.yaml", TILL)
    shop.drop("till/a.csv", "item,sold\napple,1")
    shop.drop("till/huge.csv", "item,sold\n" + "apple,1\n" * 200_000)
    plain(shop)
    shop.move("data/inbox/till/a.csv", "data/inbox/till/b.csv")
    shop.run()
    shop.drop("till/b.csv", "item,sold\napple,100")
    shop.stock("plum,south,300", file="third.csv")
    shop.run()
    shop.act("ingest_till", "rollback", to_release=2)
    shop.move("data/inbox/till/b.csv", "data/inbox/till/c.csv")
    shop.act("ingest_till", "resume")
    shop.act(GOLD, "rollback", to_release=1)
    shop.act(INGEST, "rollback", to_release=2)


def erased(shop):
    """A person has been erased from a file that also has a short row, and a check warns of a personal value."""
    shop.edit("include/sources/shop.yaml", "item: text", "item: {type: text, personal: true}")
    shop.edit(
        "include/sql/shop/gold/items.sql",
        "key: [item]",
        "{key: [item], checks: [{expect: price < 2, severity: warning}]}",
    )
    shop.stock("apple,north,1.5", "zq7xkpear,north,2", "wvjh9plum,south,3", "fig,north")
    shop.run()
    assert shop.command("erase", "bronze.items", "item=zq7xkpear", "--yes").returncode == 0


def held_on_postgres(shop):
    """The warehouse is saved as warehouse.sql."""
    with servers.postgres() as port:
        uri = f"postgres://headwater:{quote(servers.PASSWORD, safe='')}@{servers.HOST}:{port}/postgres"
        os.environ["AIRFLOW_CONN_HEADWATER_WAREHOUSE"] = uri
        shop.use(warehouse={"engine": "postgres", "connection": "headwater_warehouse"})
        held(shop)
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", uri])
    is_for_psql = re.compile(rb"^\\.*", re.MULTILINE)
    shop.write("data/warehouse.sql", is_for_psql.sub(b"", dump))


if __name__ == "__main__":
    for story, suffix in ((plain, ""), (held, "-held"), (erased, "-erased"), (held_on_postgres, "-held-postgres")):
        file = Path(f"tests/saved/format-{sys.argv[1]}{suffix}.tar.xz")
        if file.exists() or (story is erased and int(sys.argv[1]) < 4):
            continue
        with TemporaryDirectory() as folder, tarfile.open(file, "x:xz") as archive:
            shop = Workspace(Path(folder)).become_shop()
            story(shop)
            for name in ("headwater.yaml", "airflow_settings.yaml", "include", "data"):
                archive.add(shop.root / name, name)
