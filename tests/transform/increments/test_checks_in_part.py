"""After a build in part, a check gives the answer that it would give on the whole table."""

import pytest

from headwater.errors import DataError
from headwater.transform.building import InPart
from tests.transform.increments.store import DAG

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("nothing_is_small")]
ORDERS = ["1,ann,2024-01-01,1,a", "2,ann,2024-01-02,2,b", "3,bob,2024-01-02,3,c"]
CUSTOMERS = ["ann,north", "bob,south"]
COPY = "select id, customer, total, remark from bronze.orders"


@pytest.fixture
def whole_table_reads(monkeypatch):
    """Has the name of each check that a build in part could not settle from the change alone."""
    names, still_passes = [], InPart.still_passes

    def noting(self, check, query):
        return still_passes(self, check, query) or names.append(check.name)

    monkeypatch.setattr(InPart, "still_passes", noting)
    return names


@pytest.mark.every_engine
@pytest.mark.parametrize(
    ("check", "bad", "row"),
    [
        ("unique: [remark]", {"orders": ["4,bob,2024-01-02,1,a"]}, "remark=a"),
        ("relationship: {columns: [customer], to: bronze.customers}", {"customers": ["bob,!"]}, "id=3"),
        ("relationship: {columns: [customer], to: bronze.customers}", {"orders": ["1,cy,2024-01-01,1,a"]}, "id=1"),
        (
            "only_changed: true, sql: select customer from silver.m group by customer having sum(total) < 3",
            {"orders": ["2,,,,!"]},
            "customer=ann",
        ),
    ],
    ids=["unique", "lost parent", "orphan", "sql"],
)
def test_a_check_looks_at_the_change_and_finds_a_fault_in_rows_that_were_not_built(
    store, whole_table_reads, check, bad, row
):
    store.model(COPY, more=f"checks: [{{{check}}}]")
    store.deliver(orders=ORDERS, customers=CUSTOMERS)
    assert "built 1 value of id" in store.deliver(orders=["9,bob,2024-01-03,1,z"], customers=["dee,west"])
    assert whole_table_reads == []
    with pytest.raises(DataError, match=row):
        store.deliver(**bad)
    assert len(store.rows()) == 4
    assert row.partition("=")[2] in store.workspace.command("failing", "silver.m").stdout


@pytest.mark.every_engine
def test_a_key_can_clash_with_a_row_of_another_partition(store):
    store.model("select remark, customer, count(*) over (partition by customer) as n from bronze.orders", key="remark")
    store.deliver(orders=ORDERS)
    assert "(built 2 values of customer)" in store.deliver(orders=["2,bob,2024-01-02,2,b"])
    assert store.rows() == [("a", "ann", 1), ("b", "bob", 2), ("c", "bob", 2)]
    with pytest.raises(DataError, match="the key is unique"):
        store.deliver(orders=["4,cy,2024-01-02,1,a"])


def test_a_warning_stands_until_its_rows_are_mended_and_again_after_a_rollback(store, whole_table_reads):
    store.model(COPY, more="checks: [{expect: total < 100, severity: warning}]")
    store.deliver(orders=[*ORDERS, "4,bob,2024-01-02,500,d"])
    assert "total=500" in store.deliver(orders=["5,bob,2024-01-02,1,e"])
    assert "failed" not in store.deliver(orders=["4,bob,2024-01-02,5,d"])
    whole_table_reads.clear()
    assert ("failed" in store.deliver(orders=["6,bob,2024-01-02,1,f"]), whole_table_reads) == (False, [])
    store.workspace.act("ingest_store", "rollback", to_release=2)
    assert "total=500" in store.workspace.status(DAG).notices[0]


def test_the_row_count_is_that_of_the_whole_table(store):
    store.model(COPY, more="checks: [row_count_change: {max_drop: 0.4}]")
    store.deliver(orders=ORDERS)
    assert store.deliver(orders=["1,,,,!"]) == "2 rows, 1 removed (built 1 value of id)"
    with pytest.raises(DataError, match="2 rows became 1"):
        store.deliver(orders=["2,,,,!"])


def test_a_part_that_fails_a_check_is_built_again_with_the_next(store):
    store.model(COPY, more="checks: [expect: total < 100]")
    store.deliver(orders=ORDERS)
    with pytest.raises(DataError, match="total < 100"):
        store.deliver(orders=["1,ann,2024-01-01,7,a", "2,ann,2024-01-02,500,b"])
    store.deliver(orders=["2,ann,2024-01-02,8,b"])
    assert store.rows("total") == [(3,), (7,), (8,)]


def test_a_null_key_beside_a_new_day_fails_its_check(store):
    store.model("select day, sum(total) as total from bronze.orders group by day", key="day")
    store.deliver(orders=ORDERS)
    with pytest.raises(DataError, match="the key has no nulls"):
        store.deliver(orders=["4,ann,,1,", "5,ann,2024-02-01,1,"])
