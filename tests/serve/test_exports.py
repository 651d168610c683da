import json
import shutil

import pyarrow.parquet as pq
import pytest

import headwater
from headwater.errors import DataError, UsageError
from tests.backends import on
from tests.workspace import SERVE

pytestmark = pytest.mark.long

PUBLICATION = "include/publications/shop.yaml"
EXPORTS = """
exports:
  bi: {tables: [gold.items, marts.fronts]}
  people: {tables: [gold.items], format: csv}
  program: {tables: [gold.items], format: csv, guard_formulas: false}
"""


@pytest.fixture
def exporting(stocked):
    stocked.edit(PUBLICATION, "subcollections:", f"{EXPORTS}subcollections:")
    stocked.run()
    return stocked


def read(shop):
    """As a tool does that is given a path."""
    folder = shop.root / "data/exports/bi/current"
    items, fronts = (pq.read_table(folder / f"{name}.parquet").to_pylist() for name in ("gold.items", "marts.fronts"))
    return [each["price"] for each in items], [each["total"] for each in fronts]


def versions(shop):
    return sorted(each.name for each in (shop.root / "data/exports/bi").glob("2*"))


def test_the_files_switch_together_and_only_with_the_last_task(exporting, wait):
    assert read(exporting) == ([1.5, 2, 3], [3.5, 3])
    assert "written already" not in exporting.run(SERVE, force=True)[SERVE, "write_exports"].message
    exporting.stock("pear,north,20")
    for dag in list(exporting.project.units)[:-1]:
        exporting.dag_run(dag, "run")
    exporting.tasks(SERVE, stop_before="update_control_document")
    assert read(exporting) == ([1.5, 2, 3], [3.5, 3])
    wait(hours=25)
    exporting.run()
    assert read(exporting) == ([1.5, 20, 3], [21.5, 3])
    assert len(versions(exporting)) == 2


def test_csv_is_guarded_against_formulas_unless_it_is_for_a_program(exporting):
    exporting.stock('"=1+1,x",north,', file="odd.csv")
    exporting.run()
    people, program = (
        (exporting.root / f"data/exports/{name}/current/gold.items.csv").read_text().splitlines()[:2]
        for name in ("people", "program")
    )
    assert people == ['"item","shop","price"', '"\'=1+1,x","north",']
    assert program[1] == '"=1+1,x","north",'


@pytest.mark.parametrize("lost", ["current.json", "current", "current/gold.items.parquet"])
def test_a_lost_file_is_noticed_and_written_again(exporting, lost):
    (exporting.root / "data/exports/bi" / lost).unlink()
    assert exporting.states()[SERVE] == "damaged"
    assert "people/: 2" in exporting.run()[SERVE, "write_exports"].message  # which is left alone
    assert read(exporting) == ([1.5, 2, 3], [3.5, 3])
    assert exporting.states()[SERVE] == "fresh"


def test_a_copy_that_has_made_a_folder_of_the_link_does_not_stop_the_switch(exporting):
    link = exporting.root / "data/exports/bi/current"
    version = link.resolve()
    link.unlink()
    shutil.copytree(version, link)
    exporting.stock("pear,north,20")
    exporting.run()
    assert read(exporting) == ([1.5, 20, 3], [21.5, 3])


def test_a_rollback_takes_them_back_and_a_preview_leaves_them(exporting):
    exporting.edit("include/sql/shop/marts/fronts.sql", "total,", "total * 10 as total,")
    assert exporting.command("preview").returncode == 0
    assert len(versions(exporting)) == 1
    exporting.run()
    assert read(exporting)[1] == [35, 30]
    exporting.act(SERVE, "rollback", to_release=2)
    assert read(exporting)[1] == [3.5, 3]


def test_one_that_has_left_the_publication_is_not_left_to_pass_for_current(exporting):
    exporting.edit(PUBLICATION, "  bi: {tables: [gold.items, marts.fronts]}\n", "")
    exporting.write("data/exports/bi/notes.txt", "mine")
    exporting.run()
    assert "headwater unpublish exports/bi/" in exporting.status(SERVE).reasons[0]
    assert exporting.command("unpublish", "exports/bi/").returncode == 0
    assert [each.name for each in (exporting.root / "data/exports/bi").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("engine", on("postgres"))
def test_they_go_from_a_server_and_bigquery_to_a_bucket(shop, bucket, bigquery, tmp_path):
    roles = json.loads((shop.root / "headwater.yaml").read_text())["profiles"]["local"]
    shop.use(**roles | {"analytics": bigquery, "folders": roles["folders"] | {"exports": bucket}})
    shop.edit(PUBLICATION, "subcollections:", f"{EXPORTS}grace_hours: 0\nsubcollections:")
    for price in (1, 2, 3):
        shop.stock(f"apple,north,{price}", "plum,south,9")
        shop.run()
    folder = shop.services.folder(f"{bucket}/bi")
    files = json.loads(folder.read("current.json"))["tables"]
    for table, column in (("marts.fronts", "total"), ("gold.items", "price")):
        with folder.local(files[table]["path"]) as file:
            assert pq.read_table(file)[column].to_pylist() == [3, 9]
    assert len(folder.entries()) == 5


@pytest.mark.every_engine
def test_a_notebook_gets_arrow_or_pandas_and_keeps_nobody_out(stocked, monkeypatch):
    monkeypatch.chdir(stocked.root / "include")
    sql = "select item, case when price > 2 then 9007199254740993 end as id from gold.items order by item"
    rows, frame = headwater.query(sql), headwater.query(sql, format="pandas")
    assert rows["id"].to_pylist() == [None, None, frame.id[2]] == [None, None, 9007199254740993]
    assert headwater.query("select sum(item_count) as n from marts.fronts", format="pandas").n.tolist() == [3]
    stocked.stock("fig,north,1")
    assert stocked.command("run").returncode == 0
    assert len(headwater.query("select * from gold.items", project=stocked.root)) == 4
    with pytest.raises((DataError, UsageError), match="read-only"):
        headwater.query("delete from ledger.releases")


@pytest.mark.long
def test_an_export_is_not_taken_for_current_when_a_release_number_comes_round_again(team):
    warehouse = team.shared / "warehouse.duckdb"
    backup = warehouse.read_bytes()
    team.order((1, 1, 999))
    team.run()
    warehouse.write_bytes(backup)
    team.order((1, 1, 200))
    team.run()
    assert team.exported("gold.customers") == {1: (200, 21, 4, 200)}
