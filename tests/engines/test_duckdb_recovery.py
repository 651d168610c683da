"""What a kill within one of DuckDB's own writes leaves."""

import subprocess
import sys

import duckdb
import pytest

from headwater.engines.duckdb.engine import DuckDB
from headwater.errors import DamagedFile, HeadwaterError
from headwater.project.settings import DuckDBFile

START, BLOCK = 12288, 262144
DIES = "import duckdb, os; c = duckdb.connect('w.duckdb'); c.execute('insert into t values (-1)'); os._exit(0)"


@pytest.fixture
def warehouse(tmp_path):
    warehouse = DuckDB(tmp_path, DuckDBFile(engine="duckdb", path="w.duckdb"))
    with warehouse.transaction() as db:
        db.execute("create table t as select hash(range)::double as n from range(1000)")
    return warehouse


def overwrite(folder, start):
    with (folder / "w.duckdb").open("r+b") as file:
        file.seek(start)
        file.write(b"half of a write")


def places(folder):
    """Of a free part of the catalog's block, and of the table's rows."""
    with duckdb.connect(folder / "w.duckdb", read_only=True) as db:
        [(catalog, free)] = db.sql("select block_id, free_list[-1] from pragma_metadata_info()").fetchall()
        [(rows,)] = db.sql("select max(block_id) from pragma_storage_info('t')").fetchall()
    return START + catalog * BLOCK + free * (BLOCK // 64), START + rows * BLOCK + 100


def test_a_flipped_bit_beside_a_log_is_never_sealed_in(warehouse, tmp_path):
    """A column with one value is kept in the catalog alone."""
    with warehouse.transaction() as db:
        db.execute("create table same as select 7777777 as n from range(10)")
    subprocess.run([sys.executable, "-c", DIES], cwd=tmp_path, check=True)
    file = tmp_path / "w.duckdb"
    right, wrong = (bytes([0xF1, 0xDB, 0xDA, 0x03]), bytes([0xF1, 0xDA, 0xDA, 0x03]))  # as a varint
    assert right in file.read_bytes()
    file.write_bytes(damaged := file.read_bytes().replace(right, wrong))
    with pytest.raises(DamagedFile, match="move the file"):
        warehouse.ask("select n from same")
    assert file.read_bytes() == damaged


def test_a_warehouse_that_a_kill_has_torn_is_built_again_from_the_stage_as_the_message_says(stocked):
    file, control = stocked.root / "data/warehouse.duckdb", stocked.control
    with file.open("r+b") as content:
        for start in range(START + 100, file.stat().st_size, BLOCK):
            content.seek(start)
            content.write(b"half of a write")
    refused = stocked.command("run")
    assert (refused.returncode, "builds what is missing from the stage" in refused.stderr) == (1, True)
    stocked.move("data/warehouse.duckdb", "damaged/warehouse.duckdb")
    stocked.run()
    assert (stocked.layers(), stocked.control) == (stocked.good, control)


@pytest.mark.parametrize("was_killed", [False, True], ids=["catalog, with no kill", "rows, after a kill"])
def test_damage_is_not_hidden(warehouse, tmp_path, was_killed):
    free, rows = places(tmp_path)
    if was_killed:
        subprocess.run([sys.executable, "-c", DIES], cwd=tmp_path, check=True)
    overwrite(tmp_path, rows if was_killed else free)
    for _ in range(2):
        with pytest.raises(HeadwaterError, match="Corrupt database file"):
            warehouse.ask("select sum(n) from t")


@pytest.mark.parametrize("size", [0, 4096, 8192])
def test_a_file_whose_creation_was_cut_short_is_made_again(warehouse, tmp_path, size):
    with (tmp_path / "w.duckdb").open("r+b") as file:
        file.truncate(size)
    with warehouse.transaction() as db:
        assert not db.has_table("main.t")


def test_a_small_file_of_another_kind_is_left_alone(warehouse, tmp_path):
    (tmp_path / "w.duckdb").write_text("somebody's notes")
    with pytest.raises(HeadwaterError, match="not a valid DuckDB"), warehouse.transaction():
        pass
    assert (tmp_path / "w.duckdb").read_text() == "somebody's notes"
