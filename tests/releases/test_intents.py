"""Rollback, resume, backfill and replay."""

from datetime import UTC, datetime

import pytest

from headwater.errors import ActionError
from headwater.ledger.intent import Backfill, Build, Replay, Rollback, scheduled_interval
from headwater.releases.form import intent_in_backfill, intent_of
from tests.workspace import BAD, GOLD, GOOD, INGEST, SERVE, SILVER

every_engine = pytest.mark.every_engine


def ledger_of(shop):
    return [
        sorted(shop.rows(f"select * from ledger.{table}"), key=repr)
        for table in ("releases", "tables", "deliveries", "failures")
    ]


@every_engine
def test_a_bad_delivery_is_published_rolled_back_and_corrected(spoiled):
    assert spoiled.served_shops() == BAD
    spoiled.act(INGEST, "rollback", to_release=1)
    assert spoiled.layers() == spoiled.good
    assert (spoiled.status(INGEST).state, spoiled.control["sequence"]) == ("held", 3)

    spoiled.stock("kiwi,south,4", file="next.csv")
    for force in (False, True):
        assert "held until `headwater resume" in spoiled.run(force=force)[INGEST, "fetch"].message
    assert spoiled.served_shops() == GOOD

    said = spoiled.act(INGEST, "resume", is_dry_run=True)[INGEST, "fetch"].message
    assert "to be loaded: items/next.csv\n    withdrawn, and left out: items/bad.csv" in said
    spoiled.act(INGEST, "resume")
    assert spoiled.served_shops() == GOOD | {"south": {"plum": 3, "kiwi": 4}}
    assert "items/bad.csv was withdrawn" in spoiled.status(INGEST).notices[0]
    spoiled.stock("apple,north,1.6", file="bad.csv")
    spoiled.run()
    assert spoiled.served_shops() == {"north": {"apple": 1.6, "pear": 2}, "south": {"plum": 3, "kiwi": 4}}
    assert (spoiled.status(INGEST).state, spoiled.status(INGEST).notices) == ("fresh", [])


@every_engine
@pytest.mark.parametrize("dag", [SILVER, GOLD, SERVE])
def test_a_rollback_flows_downstream_and_holds_until_a_resume_catches_up(spoiled, dag):
    first = spoiled.rows("select publish_id from metrics.publications where release = 1")[0][0]
    spoiled.act(dag, "rollback", to_release=1)
    assert (spoiled.layers()[dag], spoiled.served_shops()) == (spoiled.good[dag], GOOD)
    assert spoiled.rows("select max(price) from marts.shelves") == [(3,)]
    assert (spoiled.control["snapshots"]["north"] == first) == (dag == SERVE)
    assert (spoiled.control["root_doc_count"], spoiled.control["item_doc_count"]) == (2, 3)

    spoiled.stock("plum,south,4", file="next.csv")
    spoiled.run(force=True)
    assert (spoiled.served_shops(), spoiled.status(dag).state) == (GOOD, "held")
    spoiled.act(dag, "resume")
    assert (spoiled.served_shops(), spoiled.status(dag).state) == (BAD | {"south": {"plum": 4}}, "fresh")


@pytest.mark.long
@pytest.mark.parametrize("dag", [INGEST, SILVER, SERVE])
def test_a_rollback_can_itself_be_rolled_back(spoiled, dag):
    before = spoiled.layers()
    spoiled.act(dag, "rollback", to_release=1)
    spoiled.act(dag, "rollback", to_release=2)
    assert spoiled.layers() == before
    spoiled.act(dag, "resume")
    assert spoiled.layers() == before


@every_engine
def test_a_rollback_undoes_an_edit_that_changed_columns_and_tables(stocked):
    before = stocked.layers()
    stocked.edit("include/sql/shop/gold/items.sql", "shop, price", "shop, 2 * price as price, 1 as extra")
    stocked.write("include/sql/shop/gold/new.sql", "/* key: [item] */ select item from silver.items")
    stocked.run()
    stocked.act(GOLD, "rollback", to_release=1)
    assert stocked.layers() == before


def test_a_serving_rollback_undoes_an_edit_of_the_publication(stocked):
    stocked.edit("include/sql/shop/marts/shelves.sql", "shop, price", "shop, 2 * price as price")
    stocked.edit(
        "include/publications/shop.yaml", "subcollections:", "subcollections:\n  more: {table: gold.items, id: item}"
    )
    stocked.run()
    stocked.act(SERVE, "rollback", to_release=1)
    assert stocked.served_shops() == GOOD
    assert stocked.rows("select price from marts.shelves where item = 'apple'") == [(GOOD["north"]["apple"],)]


def test_snapshots_that_came_back_get_a_new_grace_period_and_deleted_ones_cannot(spoiled, wait):
    spoiled.act(SERVE, "rollback", to_release=1)
    path = f"shops/north/snapshots/{spoiled.control['snapshots']['north']}"
    wait(hours=25)
    spoiled.act(SERVE, "resume")
    assert spoiled.store.get(path)
    with pytest.raises(ActionError, match=f"deleted after grace_hours. To build it again, roll back {GOLD} --to 2"):
        spoiled.act(SERVE, "rollback", to_release=2)


@pytest.mark.parametrize("dag", [INGEST, GOLD, SERVE])
def test_the_next_run_finishes_a_rollback_that_was_cut_short(spoiled, dag):
    spoiled.task(dag, spoiled.project.unit(dag).first_task, intent=Rollback(1))
    spoiled.run()
    assert (spoiled.served_shops(), spoiled.status(dag).state) == (GOOD, "held")


def test_a_dry_run_says_what_would_change_and_changes_nothing(spoiled):
    spoiled.act(GOLD, "rollback", to_release=2)
    before = ledger_of(spoiled), spoiled.control
    said = [
        next(iter(spoiled.act(dag, action, is_dry_run=True, **details).values())).message
        for dag, action, details in (
            (INGEST, "rollback", {"to_release": 1}),
            (SERVE, "rollback", {"to_release": 1}),
            (GOLD, "resume", {}),
            (INGEST, "replay", {"days": 1}),
            (INGEST, "backfill", {"start": "2024-01-01", "end": "2024-01-31"}),
        )
    ]
    assert "withdraws 1 delivery: items/bad.csv\n    bronze.items: 1 removed, 1 changed" in said[0]
    assert "switches north, west to the snapshots" in said[1]
    assert said[2:] == [
        f"would rebuild all it has from {SILVER} 2",
        "would load again from the stage 2 deliveries: items/items.csv, items/bad.csv",
        "would load 0 new files and 0 withdrawn, saved from 2024-01-01 00:00 until 2024-02-01 00:00 UTC",
    ]
    assert (ledger_of(spoiled), spoiled.control) == before


def test_an_action_that_cannot_be_carried_out_says_why_and_is_no_failure(stocked):
    stocked.act(SILVER, "rollback", to_release=1)
    before = ledger_of(stocked)
    for dag, action, details, message in (
        (GOLD, "rollback", {"to_release": 7}, "has no release 7. It keeps 1"),
        (GOLD, "rollback", {}, "needs `to_release`"),
        (GOLD, "resume", {}, "is not held"),
        (SILVER, "replay", {}, "held until"),
        (GOLD, "backfill", {}, "only a source"),
        (INGEST, "backfill", {"start": "31.1.2024", "end": "2024-01-31"}, "and not '31.1.2024'"),
        (INGEST, "backfill", {"start": "2024-02-01", "end": "2024-01-31"}, "is empty"),
    ):
        with pytest.raises(ActionError, match=message):
            stocked.act(dag, action, **details)
    assert ledger_of(stocked) == before


def test_a_backfill_of_files_restores_those_withdrawn_in_their_place_and_takes_only_its_range(spoiled):
    spoiled.act(INGEST, "rollback", to_release=1)
    spoiled.stock("apple,north,7", file="later.csv")
    spoiled.act(INGEST, "resume")
    spoiled.stock("plum,south,9", file="unasked.csv")
    [(saved,)] = spoiled.rows("select saved_at from ledger.deliveries where path = 'items/later.csv'")
    spoiled.act(INGEST, "backfill", start="2024-01-01", end=saved.isoformat())
    assert spoiled.served_shops() == BAD | {"north": {"apple": 7, "pear": 2}}


@every_engine
def test_a_replay_reads_only_its_window_and_mends_rows_without_deleting_history(spoiled, wait):
    wait(days=10)
    spoiled.stock("plum,south,4", "kiwi,south,x", file="recent.csv")
    spoiled.run()
    before = spoiled.layers()
    [(stored,)] = spoiled.rows("select distinct stored_as from ledger.tables where table_name = 'bronze.items'")
    with spoiled.warehouse.transaction() as db:
        db.execute(f"update {stored} set price = 0 where item = 'plum' and _closed is null")
    spoiled.stock("pear,north,9", file="unfetched.csv")
    assert spoiled.act(INGEST, "replay", days=3)[INGEST, "validate"].metrics["delivery_count"] == 1
    assert spoiled.layers() == before
    assert spoiled.rows(f"select count(*) from metrics.releases where unit = '{INGEST}'") == [(4,)]


@pytest.mark.long
def test_after_the_warehouse_is_deleted_a_replay_restores_the_same_gold_without_what_was_withdrawn(spoiled):
    spoiled.write(
        "include/sources/more.yaml", (spoiled.root / "include/sources/shop.yaml").read_text().replace("items", "more")
    )
    spoiled.edit(
        "include/sql/shop/silver/items.sql",
        "bronze.items",
        "bronze.items union all select item, shop, price from bronze.more",
    )
    spoiled.drop("more/a.csv", "item,shop,price\nnut,north,5")
    spoiled.run()
    spoiled.act(INGEST, "rollback", to_release=1)
    spoiled.act(INGEST, "resume")
    before, control = spoiled.layers(), spoiled.control

    for lost in ("data/warehouse.duckdb", "data/inbox"):
        spoiled.remove(lost)
    assert spoiled.run(INGEST)[SILVER, "plan"].message == "waiting for ingest_more"
    assert spoiled.command("replay", "shop", "--days", "1").returncode == 0
    assert (spoiled.layers(), spoiled.control) == (before, control)


BLANK = {"action": "run", "to_release": None, "days": None, "from": "", "to": None, "dry_run": False}


def test_the_trigger_form_gives_an_intent_and_refuses_what_may_be_a_slip():
    assert intent_of(BLANK, is_by_hand=True) == intent_of({}, is_by_hand=True) == Build(is_forced=True)
    assert intent_of({"force": False}, is_by_hand=True) == intent_of({}, is_by_hand=False) == Build()
    assert intent_of(BLANK | {"action": "rollback", "to_release": 3, "dry_run": True}, is_by_hand=False) == Rollback(3)
    assert intent_of(BLANK | {"action": "resume", "to_release": 3}, is_by_hand=True).action == "resume"
    for form in ({"to_release": 3}, {"action": "rolback"}, {"action": "replay", "days": "3"}):
        with pytest.raises(ActionError):
            intent_of(BLANK | form, is_by_hand=True)


def test_airflows_own_backfill_ignores_no_field_and_brings_no_withdrawn_file_back(spoiled):
    interval = datetime(2024, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    for form in ({"action": "rollback", "to_release": 1}, {"days": 3}, {"action": "backfill", "from": "2024-01-01"}):
        with pytest.raises(ActionError, match="Trigger a single run"):
            intent_in_backfill(BLANK | form, interval)
    spoiled.act(INGEST, "rollback", to_release=1)
    spoiled.act(INGEST, "resume")
    for form in (BLANK, BLANK | {"action": "backfill"}):
        spoiled.run(INGEST, intent=intent_in_backfill(form, interval))
    assert spoiled.served_shops() == GOOD


def test_a_runs_interval_is_the_time_between_two_ticks_of_its_cron():
    interval = scheduled_interval("0 6 * * 1-5", "Europe/Berlin", datetime(2024, 4, 1, 4, tzinfo=UTC))
    assert [each.isoformat() for each in interval] == ["2024-03-29T06:00:00+01:00", "2024-04-01T06:00:00+02:00"]


@pytest.mark.long
@pytest.mark.parametrize("dag", [INGEST, GOLD, SERVE])
def test_a_hold_outlasts_the_warehouse(spoiled, dag):
    spoiled.act(dag, "rollback", to_release=1)
    spoiled.stock("plum,south,4", file="next.csv")
    spoiled.remove("data/warehouse.duckdb")
    for _ in range(2):
        spoiled.run()
    assert (spoiled.served_shops(), spoiled.status(dag).state) == (GOOD, "held")
    spoiled.act(dag, "resume")
    spoiled.remove("data/warehouse.duckdb")
    spoiled.run()
    assert (spoiled.served_shops()["south"], spoiled.status(dag).state) == ({"plum": 4}, "fresh")


def test_a_replay_brings_back_deleted_rows_and_one_that_failed_keeps_no_new_data_out(stocked):
    before = stocked.layers()
    [(stored,)] = stocked.rows("select distinct stored_as from ledger.tables where table_name = 'bronze.items'")
    with stocked.warehouse.transaction() as db:
        db.execute(f"delete from {stored} where item = 'plum'")
    stocked.act(INGEST, "replay")
    assert stocked.layers() == before

    stocked.remove(f"data/stage/{INGEST}/objects")
    assert "missing or damaged" in str(stocked.attempt(INGEST, intent=Replay())[INGEST, "load"])
    stocked.stock("plum,south,4", file="next.csv")
    stocked.run()
    assert stocked.served_shops()["south"] == {"plum": 4}


def test_a_row_count_check_lets_a_rollback_from_upstream_pass(stocked):
    for model in ("gold/items", "marts/shelves"):
        check = "{key: [item], checks: [row_count_change: {max_drop: 0.1}]}"
        stocked.edit(f"include/sql/shop/{model}.sql", "key: [item]", check)
    stocked.stock("typo,north,1", file="bad.csv")
    stocked.run()
    stocked.act(INGEST, "rollback", to_release=1)
    assert stocked.served_shops() == GOOD


def test_a_backfill_that_is_cut_short_still_restores_its_files(spoiled):
    spoiled.act(INGEST, "rollback", to_release=1)
    spoiled.act(INGEST, "resume")
    spoiled.task(INGEST, "fetch", intent=Backfill(start="2024-01-01", end="2999-01-01"))
    spoiled.run()
    assert spoiled.served_shops() == BAD


def test_a_withdrawn_file_stays_withdrawn_under_a_new_name_until_a_backfill(spoiled):
    spoiled.act(INGEST, "rollback", to_release=1)
    (spoiled.root / "data/inbox/items/bad.csv").rename(spoiled.root / "data/inbox/items/old.csv")
    spoiled.act(INGEST, "resume")
    assert spoiled.served_shops() == GOOD
    assert "items/old.csv was withdrawn" in spoiled.status(INGEST).notices[0]
    spoiled.act(INGEST, "backfill", start="2024-01-01", end="2999-01-01")
    assert spoiled.served_shops() == BAD


@pytest.mark.long
@pytest.mark.parametrize("story", ["rename bad rollback", "bad rollback rename", "rename rename bad rollback rename"])
def test_a_file_that_replaces_its_rows_does_so_across_renames_and_a_rollback(shop, story):
    shop.edit("include/sources/shop.yaml", "key: [item]", "apply: replace_file")
    name = "a.csv"
    shop.stock("apple,north,1", file=name)
    shop.run(INGEST)
    for event in story.split():
        if event == "rename":
            (shop.root / "data/inbox/items" / name).rename(shop.root / "data/inbox/items" / (name := f"a{name}"))
        elif event == "bad":
            shop.stock("apple,north,100", file=name)
        else:
            shop.act(INGEST, "rollback", to_release=1)
            shop.act(INGEST, "resume")
        shop.run(INGEST)
    assert shop.rows("select price from bronze.items") == [(1,)]
    shop.stock("apple,north,2", file=name)
    shop.run(INGEST)
    assert shop.rows("select price from bronze.items") == [(2,)]


def test_an_action_says_where_it_stops(spoiled):
    spoiled.act(GOLD, "rollback", to_release=1)
    assert f"flow on to {SILVER}." in spoiled.command("rollback", "shop", "--to", "1", "--dry-run").stdout
    spoiled.edit("include/sql/shop/silver/items.sql", "select", "selec t")
    done = spoiled.command("rollback", "shop", "--to", "1")
    assert (done.returncode, f"No change reaches {SILVER}" in done.stderr) == (2, True)
    assert f"{INGEST} is rolled back" in spoiled.command("replay").stderr
