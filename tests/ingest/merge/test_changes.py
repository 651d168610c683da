"""`newest_by` and `deleted_when`, and what becomes of a stored row whose update is older, or is rejected."""

import random

import pytest

from headwater.errors import ProjectError
from tests.ingest.inboxes import SOURCE, bronze, declare, deliver

pytestmark = pytest.mark.long

COLUMNS = {"id": "integer", "v": {"type": "integer", "min": 0, "required": True}, "n": "integer", "op": "text"}
DATED = "id:integer v:text at:timestamp"
REJECTS = "select row_key, is_update from quarantine.t order by 1, 2"


def csv(*rows, header="id,v,n,op"):
    return "\n".join([header, *rows, ""])


@pytest.mark.every_engine
def test_the_newest_version_wins_and_a_late_update_brings_no_deleted_row_back(shop):
    declare(shop, COLUMNS, newest_by="n", deleted_when="op = 'D'")
    assert not deliver(shop, {"a.csv": csv("1,10,2,U", "1,11,10,U", "1,11,10,U", "2,20,1,I", "3,,5,D")})
    assert not deliver(shop, {"b.csv": csv("1,9,1,I", "3,30,4,I"), "c.csv": csv("2,1,D", header="id,n,op")})
    assert not deliver(shop, {"d.csv": csv("2,20,1,I", "3,31,5,U")})
    assert bronze(shop, "id, v") == [(1, 11)]
    assert not deliver(shop, {"e.csv": csv("3,32,6,I")})
    shop.act(SOURCE, "replay")
    assert bronze(shop, "id, v") == [(1, 11), (3, 32)]


@pytest.mark.parametrize(
    ("kind", "older", "newer"),
    [
        ("integer", "-10", "-9"),
        ("double", "-0.5", "1e-9"),
        ("double", "9.5", "10.25"),
        ("decimal(38,2)", "-10.00", "-9.99"),
        ("date", "1969-12-31", "1970-01-01"),
        ("timestamp", "2025-01-01T12:00:00+02:00", "2025-01-01T11:00:00Z"),
        ("text", "a", "a b"),
        ("integer", "", "-5"),
    ],
)
def test_versions_are_ordered_by_their_type_and_then_by_the_next_column(shop, kind, older, newer):
    declare(shop, {"id": "integer", "v": "text", "n": kind, "op": "integer"}, newest_by=["n", "op"])
    deliver(shop, {"a.csv": csv(f"1,new,{newer},2", f"1,tie,{newer},1", f"1,old,{older},3")})
    assert bronze(shop, "v") == [("new",)]


def test_a_deletion_without_a_place_in_the_order_is_rejected_and_not_ignored(shop):
    declare(shop, COLUMNS, newest_by="n", deleted_when="op = 'D'")
    deliver(shop, {"a.csv": csv("1,10,2,U")})
    deliver(shop, {"b.csv": csv("1,,,D")})
    assert shop.rows("select reason from quarantine.t") == [("it is a deletion, and n is missing",)]


@pytest.mark.parametrize("place", ["", "never"])
def test_a_rejected_deletion_needs_attention_however_often_the_old_row_comes_again(shop, place):
    declare(shop, COLUMNS, newest_by="n", deleted_when="op = 'D'")
    deliver(shop, {"a.csv": csv("1,10,2,U")})
    assert deliver(shop, {"b.csv": csv(f"1,,{place},D")})
    assert deliver(shop, {"c.csv": csv("1,10,2,U", "2,20,1,U")})
    shop.act(SOURCE, "replay")
    assert deliver(shop, {})
    assert (deliver(shop, {"d.csv": csv("1,,2,D")}), bronze(shop, "id")) == (None, [(2,)])


def test_the_next_batch_under_the_same_name_leaves_a_rejected_update_waiting(shop):
    declare(shop, COLUMNS, newest_by="n")
    found = [bool(deliver(shop, {"changes.csv": csv(row)})) for row in ("1,1,1,", "1,-5,2,", "2,7,3,", "1,5,4,")]
    assert found == [False, True, True, False]


def test_a_file_whose_column_of_deletions_seems_renamed_is_doubted(shop):
    declare(shop, COLUMNS, deleted_when="op = 'D'")
    assert not deliver(shop, {"snapshot.csv": csv("1,10,x", header="id,v,note")})
    assert not deliver(shop, {"sparse.jsonl": '{"id": 2, "v": 20, "note": "x"}\n'})
    assert "cannot tell its deletions" in deliver(shop, {"b.csv": csv("1,0,D", header="id,v,operation")})


@pytest.mark.parametrize("apply", ["upsert", "replace"])
def test_a_rejected_update_stays_one_when_the_key_takes_in_a_column_that_it_changes(shop, apply):
    declare(shop, COLUMNS, apply=apply)
    deliver(shop, {"a.csv": csv("1,5,1,", "2,1,1,")})
    deliver(shop, {"b.csv": csv("1,-5,2,", "2,1,1,")})
    declare(shop, COLUMNS, apply=apply, key=["id", "n"])
    assert ("old values of 1 row" in deliver(shop, {}), bronze(shop, "id, v")) == (True, [(1, 5), (2, 1)])


def test_an_accepted_reject_stays_accepted_in_later_exports_until_it_changes(shop):
    declare(shop, COLUMNS, apply="replace")
    deliver(shop, {"a.csv": csv("1,5,,", "2,1,,")})
    deliver(shop, {"b.csv": csv("1,-5,,", "2,1,,")})
    shop.act(SOURCE, "accept", delivery=2)
    assert not deliver(shop, {"c.csv": csv("1,-5,,", "2,2,,")})
    shop.remove("data/warehouse.duckdb")
    assert not deliver(shop, {})
    assert deliver(shop, {"d.csv": csv("1,-6,,", "2,2,,")})


def test_a_file_without_the_column_of_the_order_is_refused(shop):
    declare(shop, COLUMNS, newest_by="n")
    assert "it has no column 'n'" in deliver(shop, {"a.csv": csv("1,10", header="id,v")})


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("apply", ["upsert", "replace"])
def test_without_newest_by_an_older_version_is_doubted(shop, apply, together):
    declare(shop, DATED, {"freshness": "999 weeks"}, time_column="at", apply=apply)
    shop.drop("t/a.csv", csv("1,shipped,2025-03-02", "2,typo,2205-03-02", header="id,v,at"))
    if not together:
        shop.run()
    found = deliver(shop, {"b.csv": csv("1,open,2025-03-01", "2,mended,2025-03-02", header="id,v,at")})
    assert "it would replace 1 row with an older version, going by at." in found
    assert (("newest_by: at" in found) == (apply == "upsert"), bronze(shop, "v")) == (True, [("shipped",), ("typo",)])
    shop.act(SOURCE, "accept", delivery=2)
    assert not deliver(shop, {"c.csv": csv("1,paid,2025-03-01 12:00", "2,mended,2025-03-02", header="id,v,at")})


def test_under_replace_newest_by_picks_within_an_export_and_an_older_export_is_doubted(shop):
    declare(shop, COLUMNS, newest_by="n", apply="replace")
    deliver(shop, {"a.csv": csv("1,10,1,", "1,11,2,", "2,20,1,")})
    assert not deliver(shop, {"a.csv": csv("1,11,2,", "1,12,3,")})
    assert "older version, going by n" in deliver(shop, {"a.csv": csv("1,11,2,", "2,20,1,")})
    assert bronze(shop, "id, v") == [(1, 12)]


@pytest.mark.every_engine
@pytest.mark.parametrize("apply", ["upsert", "replace", "replace_file"])
def test_a_rejected_update_leaves_the_old_value_and_needs_attention_until_it_is_corrected(shop, apply):
    declare(shop, COLUMNS, apply=apply, keep_history=True)
    assert not deliver(shop, {"a.csv": csv("1,5,,", "2,8,,", "3,-1,,")}), "a rejected new row is only a notice"
    found = deliver(shop, {"a.csv": csv("1,6,,", "2,tbd,,", "3,-1,,")})
    assert "doubted t/a.csv: bronze.t still has the old values of 1 row" in found
    for _ in range(2):
        assert (bronze(shop, "id, v"), shop.rows(REJECTS)) == ([(1, 6), (2, 8)], [("2", True), ("3", False)])
        assert bronze(shop, "id, v", "t_history where _valid_to is null") == [(1, 6), (2, 8)]
        shop.act(SOURCE, "replay")
    assert not deliver(shop, {"a.csv": csv("1,6,,", "2,9,,")})


def test_every_run_is_red_until_the_old_value_is_accepted_and_that_outlasts_the_warehouse(shop):
    declare(shop, COLUMNS)
    deliver(shop, {"a.csv": csv("1,5,,")})
    deliver(shop, {"b.csv": csv("1,-5,,")})
    idle = shop.command("run")
    assert (idle.returncode, "headwater accept t/b.csv" in idle.stderr) == (1, True)
    assert shop.command("accept", "t/b.csv").returncode == 0
    shop.remove("data/warehouse.duckdb")
    assert (deliver(shop, {}), bronze(shop, "v")) == (None, [(5,)])
    assert "accept t/c.csv" in deliver(shop, {"c.csv": csv("1,-6,,")})


def test_only_the_rejection_of_the_newest_version_needs_attention(shop):
    declare(shop, COLUMNS, newest_by="n")
    assert not deliver(shop, {"a.csv": csv("1,5,5,", "1,-1,4,", "2,-1,9,")})
    assert "old values of 1 row" in deliver(shop, {"b.csv": csv("2,7,8,")})
    assert not deliver(shop, {"c.csv": csv("2,7,10,")})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deleted_when": "opp = 'D'"}, "unknown column 'opp'. Did you mean 'op'"),
        ({"deleted_when": "n < (select 1)"}, "only look at the row's own values"),
        ({"deleted_when": "n < epoch(now())"}, "depends on the clock"),
        ({"newest_by": "n", "apply": "replace_file"}, "Choose upsert"),
        ({"changes": "debezium", "newest_by": "n"}, "have their own order"),
    ],
)
def test_settings_that_cannot_work_are_named(shop, settings, message):
    declare(shop, COLUMNS, **settings)
    with pytest.raises(ProjectError, match=message):
        shop.run(SOURCE)


def test_check_finds_a_condition_that_does_not_fit_the_types(shop):
    declare(shop, COLUMNS, deleted_when="lower(n) = 'd'")
    done = shop.command("check")
    assert (done.returncode, "`deleted_when` cannot be worked out" in done.stdout + done.stderr) == (2, True)


def applied(table, rows, is_ordered, newest):
    """The rules of the docs in plain Python. `table` has each id's v and kept value, and `newest` all its versions."""
    rejected = {key for key, v, _, op, _ in rows if v < 0 and op != "D"}
    for key, v, n, op, kept in (row for row in rows if row[0] not in rejected):
        versions = newest.setdefault(key, [])
        versions.append((n if is_ordered else len(versions), op, v, kept))
        row = None
        for _, operation, value, given in sorted(versions):
            row = None if operation == "D" else (value, given or (row and row[1]) or None)
        table = {other: each for other, each in table.items() if other != key} | ({key: row} if row else {})
    return table


@pytest.mark.parametrize("seed", range(6))
def test_any_batches_of_changes_give_the_rows_and_the_history_that_a_replay_does(shop, seed):
    rng, is_ordered = random.Random(seed), seed % 2 == 0
    columns = COLUMNS | {"kept": {"type": "text", "keeps_value": True}}
    declare(shop, columns, deleted_when="op = 'D'", keep_history=True, **({"newest_by": "n"} if is_ordered else {}))
    table, newest, states, positions = {}, {}, [], rng.sample(range(1000), 200)
    for at in range(24):
        rows = [
            (key, rng.choice([-1, 1, 2, 3, 4]), positions.pop(), rng.choice("UUUD"), rng.choice(["", "", f"k{at}"]))
            for key in rng.sample(range(6), 3)
        ]
        shop.drop(f"t/{at:02}.csv", csv(*(",".join(map(str, row)) for row in rows), header="id,v,n,op,kept"))
        states.append(table := applied(table, rows, is_ordered, newest))
        if rng.random() < 0.5 or at == 23:
            shop.run()
            assert bronze(shop, "id, v, kept") == sorted(((key, *row) for key, row in table.items()), key=repr)
    rejects, history = shop.rows(REJECTS), bronze(shop, "id, v, kept, _valid_from, _valid_to", "t_history")
    times = shop.rows("select received_at from ledger.deliveries order by delivery")
    for (moment,), state in zip(times, states, strict=True):
        then = {key: (v, kept) for key, v, kept, start, end in history if start <= moment and (not end or end > moment)}
        assert then == state
    shop.act(SOURCE, "replay")
    assert (shop.rows(REJECTS), bronze(shop, "id, v, kept, _valid_from, _valid_to", "t_history")) == (rejects, history)
