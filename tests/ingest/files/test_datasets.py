"""One export that comes as several files, for a table that each delivery replaces."""

import gzip

import pytest

from headwater.ingest.files.datasets import dataset_of
from tests.file_formats import saved_as
from tests.ingest.inboxes import SOURCE, backdate, bronze, declare, deliver
from tests.ingest.values.tables import table_of

JOB = "7c1e4b2a-0d3f-4e55-9a61-52b7d88e10aa"
HEX = JOB.replace("-", "")


@pytest.mark.parametrize(
    ("path", "dataset"),
    [
        (f"part-00003-{JOB}-c000.snappy.parquet", f"part-*-{JOB}*.snappy.parquet"),
        (f"day=2026-03-02/part-00003-{JOB}.c001.csv", f"day=*/part-*-{JOB}*.csv"),
        (f"part-00001-tid-81-{JOB}-17-1-c000.csv", f"part-*-tid-81-{JOB}*.csv"),
        (f"other=1/{HEX}-0.parquet", f"other=*/{HEX}-*.parquet"),
        ("orders-000000000012.csv.gz", "orders-*.csv.gz"),
        ("orders-00001-of-00003.json", "orders-*-of-00003.json"),
        ("Orders (2 of 3).xlsx", "Orders (* of 3).xlsx"),
        ("orders_2026-03-02_part2.csv", "orders_2026-03-02_part*.csv"),
        ("data_0_1_0.csv.gz", "data_*.csv.gz"),
        ("region=north/data_0.parquet", "region=*/data_*.parquet"),
        ("marked/north.csv", "marked/*.csv"),
        ("marked/day=2026-03-02/x.csv", "marked/day=*/*.csv"),
        ("marked/stock_2026-03-02.csv", "marked/*2026-03-02*.csv"),
        *((each, None) for each in ("export_002.csv", "data_1.csv", "department1.csv", "stock_202603021200.csv")),
        *((each, None) for each in ("day=2026-03-02/stock.csv", "run=17/stock.csv", "marked/old/north.csv")),
    ],
)
def test_names_and_markers_show_the_parts(path, dataset):
    assert dataset_of(table_of("id:integer region:text day:date"), f"t/{path}", {"t/marked"}) == (
        dataset and f"t/{dataset}"
    )


@pytest.fixture
def crm(shop):
    declare(shop, "id:integer v:text", apply="replace", keep_history=True)
    return shop


def part(*numbers, v="x", kind="csv"):
    return saved_as(kind, [{"id": each, "v": v} for each in numbers])


def ids(shop):
    return [number for (number,) in bronze(shop, "id")]


def test_the_parts_are_one_delivery_which_the_next_export_replaces_and_a_replay_repeats(crm):
    first = {f"part-0000{at}-7c1e.snappy.parquet": part(at, kind="parquet") for at in range(3)}
    assert deliver(crm, first | {"_SUCCESS": b"", "part-00003-7c1e.snappy.parquet": b""}) is None
    assert ids(crm) == [0, 1, 2]
    deliver(crm, {f"part-0000{at}-9f00.csv.gz": gzip.compress(part(at + 1) if at < 2 else b"") for at in range(3)})
    crm.remove("data/inbox/t/part-00000-9f00.csv.gz")
    for _ in range(2):
        assert (deliver(crm, {}), ids(crm), len(bronze(crm, "id", "t_history"))) == (None, [1, 2], 3)
        crm.remove("data/warehouse.duckdb")


@pytest.mark.long
def test_a_late_part_joins_the_others_and_a_counted_export_waits_for_all(crm):
    deliver(crm, {"a-000000000000.csv": part(1)})
    assert (deliver(crm, {"a-000000000001.csv": part(2)}), ids(crm)) == (None, [1, 2])
    assert "only 1 of its 2 parts have come" in deliver(crm, {"b-00000-of-00002.csv": part(3)})
    assert ids(crm) == [1, 2]
    assert (deliver(crm, {"b-00001-of-00002.csv": part(4)}), ids(crm)) == (None, [3, 4])


@pytest.mark.long
def test_a_part_that_is_left_from_the_last_export_is_doubted_until_it_is_removed(crm):
    deliver(crm, {f"a-00000000000{at}.csv": part(at) for at in range(3)})
    trouble = deliver(crm, {f"a-00000000000{at}.csv": part(at, v="new") for at in range(2)})
    assert "may be left from an earlier export: t/a-000000000002.csv" in trouble
    crm.remove("data/inbox/t/a-000000000002.csv")
    assert (deliver(crm, {}), bronze(crm)) == (None, [(0, "new"), (1, "new")])


def save_ahead_of_the_clock(shop, files, minutes):
    """As a file server does whose clock is fast, or an archive that was made in another time zone."""
    for name, content in files.items():
        shop.drop(f"t/{name}", content)
        backdate(shop, name, minutes=-minutes)


def test_a_deleted_part_takes_no_rows_away_though_the_parts_are_dated_in_the_future(crm):
    save_ahead_of_the_clock(crm, {f"part-0000{at}-7c1e.csv": part(at) for at in range(3)}, minutes=120)
    assert (deliver(crm, {}), ids(crm)) == (None, [0, 1, 2])
    crm.remove("data/inbox/t/part-00001-7c1e.csv")
    assert (deliver(crm, {}), ids(crm)) == (None, [0, 1, 2])


@pytest.mark.long
def test_a_part_that_is_left_is_doubted_though_the_parts_are_dated_in_the_future(crm):
    save_ahead_of_the_clock(crm, {f"a-00000000000{at}.csv": part(at) for at in range(3)}, minutes=120)
    deliver(crm, {})
    save_ahead_of_the_clock(crm, {f"a-00000000000{at}.csv": part(at, v="new") for at in range(2)}, minutes=125)
    assert "may be left from an earlier export: t/a-000000000002.csv" in deliver(crm, {})


@pytest.mark.long
def test_files_that_came_together_and_share_no_row_are_all_doubted_until_a_marker_joins_them(crm):
    deliver(crm, {"old.txt": part(9)})
    trouble = deliver(crm, {"north.csv": part(1), "south.csv": part(2)})
    assert (trouble.count("has no row in common"), ids(crm)) == (2, [9])
    assert (deliver(crm, {"_SUCCESS": b""}), ids(crm)) == (None, [1, 2])


@pytest.mark.parametrize(
    "files", [{"a.csv": part(1, 2), "b.csv": part(2)}, {"2026-03-02.csv": part(1), "2026-03-03.csv": part(2)}]
)
def test_versions_of_one_table_are_not(crm, files):
    assert (deliver(crm, files), ids(crm)) == (None, [2])


@pytest.mark.long
def test_a_bad_part_is_named_and_keeps_the_whole_export_out(crm):
    assert "in its part part-1.csv, line 2" in deliver(crm, {"part-0.csv": part(1), "part-1.csv": b"id,v\n2,\xeb"})
    assert "its part part-1.csv has no column 'v'" in deliver(crm, {"part-1.csv": "id\n2\n"})
    assert (deliver(crm, {"part-1.csv": "V;Id\ny;2\nz;x\n"}), bronze(crm)) == (None, [(1, "x"), (2, "y")])
    assert crm.rows("select file, line from quarantine.t") == [("t/part-*.csv", 5)]


@pytest.mark.long
def test_folders_fill_their_column_also_after_an_erasure(shop):
    declare(shop, {"id": "integer", "region": "text", "v": {"type": "text", "personal": True}}, apply="replace")
    files = {
        "region=north/data_0.parquet": part(1, v="ann", kind="parquet"),
        "region=south/data_0.parquet": part(2, kind="parquet"),
    }
    deliver(shop, files)
    assert bronze(shop) == [(1, "north", "ann"), (2, "south", "x")]
    assert shop.command("erase", "bronze.t", "v=ann", "--yes").returncode == 0
    shop.remove("data/warehouse.duckdb")
    assert (deliver(shop, {}), bronze(shop)) == (None, [(2, "south", "x")])


@pytest.mark.long
def test_a_change_of_apply_loads_no_part_twice(shop):
    declare(shop, "v:text", apply="replace_file")
    for at in range(2):
        shop.drop(f"t/part-{at}.csv", f"v\n{at}\n")
        backdate(shop, f"part-{at}.csv", minutes=9 - at)
    deliver(shop, {"whole.csv": "v\n1\n2\n"})
    declare(shop, "v:text", apply="replace")
    assert (deliver(shop, {}), bronze(shop)) == (None, [("1",), ("2",)]), "the parts are older"

    deliver(shop, {"b-000000000000.csv": "v\n7\n", "b-000000000001.csv": "v\n8\n"})
    declare(shop, "v:text", apply="replace_file")
    deliver(shop, {})
    assert (bronze(shop).count(("7",)), shop.status(SOURCE).state) == (1, "fresh")


def test_markers_are_no_data_under_any_apply(shop):
    declare(shop, "id:integer v:text")
    markers = dict.fromkeys(["_SUCCESS", "_metadata", "_committed_81", "_temporary/0/part-0.csv"], b"")
    assert (deliver(shop, markers | {"_new.csv": part(1)}), ids(shop)) == (None, [1])


@pytest.mark.long
@pytest.mark.parametrize("tidying", ["archive", "unmark", "touch"])
def test_no_tidying_of_parts_changes_the_table(crm, tidying):
    deliver(crm, {"e1/a.csv": part(1), "e1/b.csv": part(2), "e1/_SUCCESS": b""})
    deliver(crm, {"e2/a.csv": part(2), "e2/b.csv": part(3), "e2/_SUCCESS": b""})
    for name in ("e1/a.csv", "e1/b.csv", "e2/a.csv"):
        if tidying == "archive":
            crm.move(f"data/inbox/t/{name}", f"data/inbox/t/archive/{name}")
        elif tidying == "unmark":
            crm.remove(f"data/inbox/t/{name[:2]}/_SUCCESS")
        else:
            backdate(crm, name, minutes=-1)
        assert (deliver(crm, {}), ids(crm)) == (None, [2, 3])


@pytest.mark.long
def test_an_export_that_is_written_again_replaces_the_table_whatever_its_times_and_sizes(crm):
    deliver(crm, {f"part-{at}.csv": part(at, v="long") for at in range(3)})
    crm.remove("data/inbox/t")
    deliver(crm, {f"part-{at}.csv": part(at, v="long") for at in range(2)})
    assert ids(crm) == [0, 1], "though its two parts are as they were"
    for at in range(2):
        crm.drop(f"t/part-{at}.csv", part(at))
        backdate(crm, f"part-{at}.csv", days=1)
    assert (deliver(crm, {}), bronze(crm)) == (None, [(0, "x"), (1, "x")])


@pytest.mark.long
def test_a_late_part_does_not_bring_an_older_export_back(crm):
    deliver(crm, {"2026-01-01/part-0.csv": part(1)})
    deliver(crm, {"2026-01-02/part-0.csv": part(2)})
    assert "has come late" in deliver(crm, {"2026-01-01/part-1.csv": part(3)})
    assert ids(crm) == [2]


@pytest.mark.long
def test_a_part_that_was_cut_is_completed_and_leaves_no_version(crm):
    deliver(crm, {"first.csv": part(1, 2, v="2500")})
    deliver(crm, {"part-0.csv": part(1, v="2500"), "part-1.csv": "id,v\n2,25"})
    assert deliver(crm, {"part-1.csv": part(2, v="2500")}) is None
    assert bronze(crm, "id, v", "t_history") == [(1, "2500"), (2, "2500")]


@pytest.mark.long
def test_a_job_that_writes_only_some_folders_anew_is_doubted(crm):
    deliver(crm, {"v=n/part-0-7c1e.csv": "id\n1\n", "v=s/part-0-7c1e.csv": "id\n2\n"})
    crm.remove("data/inbox/t/v=n")
    assert "it has no rows for t/v=s/" in deliver(crm, {"v=n/part-0-9f00.csv": "id\n3\n"})
    crm.move("data/inbox/t/v=n/part-0-9f00.csv", "data/inbox/t/v=n/part-0-9f01.csv")
    assert (deliver(crm, {}).startswith("doubted"), ids(crm)) == (True, [1, 2])


@pytest.mark.long
def test_a_marker_does_not_join_files_of_different_days_unasked(crm):
    crm.drop("t/mon.csv", part(1))
    backdate(crm, "mon.csv", days=1)
    deliver(crm, {"tue.csv": part(1, v="new")})
    assert "may be left from an earlier export: t/mon.csv" in deliver(crm, {"_SUCCESS": b""})


@pytest.mark.long
def test_a_rollback_withdraws_a_dataset_until_its_day_is_backfilled(crm):
    for export in "12":
        deliver(crm, {f"{export}/part-{at}.csv": part(at, v=export) for at in range(2)})
    crm.act(SOURCE, "rollback", to_release=1)
    crm.act(SOURCE, "resume")
    assert (bronze(crm, "v"), len(crm.status(SOURCE).notices)) == ([("1",)] * 2, 1)
    crm.act(SOURCE, "backfill", start="2020-01-01", end="2999-01-01")
    assert (bronze(crm, "v"), crm.status(SOURCE).notices) == ([("2",)] * 2, [])
