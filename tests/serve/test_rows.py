"""`snapshots: false`"""

import json

import pytest

from headwater.errors import DataError, ProjectError
from headwater.serve.documents.ramp import Ramp
from tests.customers import GOLD_MODEL, PUBLICATION, become_customers, changed_ids, deliver, in_gold, served
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long

ROWS = ("a,a@x.org,Oslo,1", "b,b@x.org,Rome,2", "c/%,c@x.org,Bern,3")


@pytest.fixture
def customers(shop):
    deliver(become_customers(shop), *ROWS)
    shop.run()
    return shop


def spent(shop):
    return {each["id"]: each["spent"] for each in served(shop)}


def up_to_gold(shop, *rows):
    deliver(shop, *rows, file=f"{len(list(shop.root.glob('data/inbox/*/*')))}.csv")
    for dag in (INGEST, SILVER, GOLD):
        shop.dag_run(dag, repr(rows))


@pytest.mark.every_engine
def test_only_the_rows_that_changed_are_written_and_each_names_its_release(customers):
    first = customers.store.get("customers/a")
    assert first == {
        **{"id": "a", "email": "a@x.org", "city": "Oslo", "spent": 1},
        **{"schema_version": 1, "gold_release": 1, "publish_id": customers.control["publish_id"]},
    }
    deliver(customers, "b,b@x.org,Rome,20", "c/%,c@x.org,gone,3", "d,d@x.org,Graz,4", file="more.csv")
    assert customers.run()[SERVE, "write_documents"].message == "wrote 2 documents, and deleted 1"
    assert spent(customers) == {"a": 1, "b": 20, "d": 4}
    assert customers.store.get("customers/a") == first
    assert customers.store.get("customers/b")["gold_release"] == 2
    assert changed_ids(customers) == {"b", "c%2F%25", "d"}
    assert (customers.control["root_doc_count"], customers.control["changed_count"]) == (3, 3)
    assert customers.states()[SERVE] == "fresh"


def test_a_row_that_a_dead_run_wrote_is_taken_back_when_the_table_returns_to_what_it_was(customers):
    up_to_gold(customers, "a,a@x.org,Oslo,99", "new,n@x.org,Oslo,5")
    customers.dag_run(SERVE, "dies", stop_before="update_control_document")
    assert (spent(customers)["a"], customers.control["sequence"]) == (99, 1)
    up_to_gold(customers, "a,a@x.org,Oslo,1", "new,n@x.org,gone,5")
    customers.run()
    assert spent(customers) == {"a": 1, "b": 2, "c/%": 3}
    assert changed_ids(customers) == {"a", "new"}  # a reader may have seen them


def test_a_dead_run_is_finished_though_the_warehouse_is_restored_to_before_it(customers, backups):
    backup = backups.take()
    up_to_gold(customers, "a,a@x.org,Oslo,99")
    customers.dag_run(SERVE, "dies", stop_before="validate_serving")
    backups.restore(backup)
    assert customers.states()[SERVE] != "fresh"
    deliver(customers, "a,a@x.org,Oslo,1", file="undo.csv")
    customers.run()
    assert spent(customers) == {"a": 1, "b": 2, "c/%": 3}


@pytest.mark.parametrize("dag", [SERVE, GOLD])
def test_a_rollback_and_a_resume_move_the_documents(customers, dag):
    deliver(customers, "a,a@x.org,Oslo,99", "b,b@x.org,gone,2", "d,d@x.org,Graz,4", file="bad.csv")
    customers.run()
    customers.act(dag, "rollback", to_release=1)
    assert spent(customers) == {"a": 1, "b": 2, "c/%": 3}
    assert changed_ids(customers) == {"a", "b", "d"}
    customers.act(dag, "resume")
    assert spent(customers) == {"a": 99, "c/%": 3, "d": 4}


def test_a_manual_run_repairs_what_was_edited_and_any_run_what_was_lost(customers):
    store = customers.store
    store.write({"customers/a": store.get("customers/a") | {"spent": 7}, "customers/theirs": {"id": "z", "spent": 0}})
    customers.run(SERVE, force=True)
    assert spent(customers) == {"a": 1, "b": 2, "c/%": 3, "z": 0}
    assert customers.states()[SERVE] == "fresh"
    store.write({"customers/b": None})
    assert customers.states()[SERVE] == "damaged"
    customers.run()
    assert spent(customers) == {"a": 1, "b": 2, "c/%": 3, "z": 0}


def test_a_document_that_is_altered_before_it_is_read_back_is_not_announced(customers):
    up_to_gold(customers, "a,a@x.org,Oslo,99")
    customers.dag_run(SERVE, "run", stop_before="validate_serving")
    customers.store.write({"customers/a": customers.store.get("customers/a") | {"spent": 7}})
    with pytest.raises(DataError, match="a document differs from its row"):
        customers.task(SERVE, "validate_serving")
    assert customers.control["sequence"] == 1


def test_an_empty_table_wipes_nothing(customers):
    customers.edit(GOLD_MODEL, "city <> 'gone'", "city = 'nowhere'")
    with pytest.raises(DataError, match="would remove every document"):
        customers.run()
    assert len(served(customers)) == 3


def test_a_renamed_column_leaves_no_field_behind(customers):
    customers.edit(GOLD_MODEL, "city, spent from", "city as town, spent from")
    customers.run()
    assert served(customers) == in_gold(customers)


def test_a_publication_can_change_its_layout_both_ways(customers):
    customers.edit(PUBLICATION, "snapshots: false", "snapshots: true")
    deliver(customers, "b,b@x.org,gone,2", file="less.csv")
    customers.run()
    assert list(customers.store.collection("customers")) == list(customers.control["snapshots"]) == ["a", "c%2F%25"]
    customers.edit(PUBLICATION, "snapshots: true", "snapshots: false")
    deliver(customers, "a,a@x.org,gone,2", file="least.csv")
    customers.run()
    assert served(customers) == in_gold(customers)
    assert customers.states()[SERVE] == "fresh"


def test_a_preview_tells_what_would_change_and_writes_nothing(customers):
    customers.edit(GOLD_MODEL, "city, spent from", "city, case when id = 'a' then 5 else spent end as spent from")
    [change] = json.loads(customers.command("preview", "--format", "json").stdout)["documents"].values()
    assert (change["roots"], list(change["fields"])) == (["a"], ["spent"])
    assert spent(customers)["a"] == 1


def test_unpublishing_removes_the_documents_and_their_lists(customers):
    lists = customers.control["changed_ids"]
    customers.remove(PUBLICATION)
    customers.run()
    assert "3 documents" in customers.command("unpublish", "customers", "serving_control/current").stdout
    assert served(customers) == []
    assert customers.store.collection(lists) == {}


def test_the_id_must_be_the_key(shop):
    become_customers(shop).edit(PUBLICATION, "id: id", "id: city")
    assert "it must be city alone" in (found := shop.command("check")).stdout + found.stderr
    deliver(shop, *ROWS)
    with pytest.raises((DataError, ProjectError), match="must be city"):
        shop.run()


def test_writes_start_at_the_first_rate_and_rise_by_half_every_five_minutes():
    clock, written = [0.0], {}
    ramp = Ramp(500, lambda: clock[0], lambda seconds: clock.append(clock.pop() + seconds))
    while clock[0] < 900:
        ramp.wait_for(500)
        written[clock[0] // 300] = written.get(clock[0] // 300, 0) + 500
    assert [written[step] / 300 for step in range(3)] == pytest.approx([500, 750, 1125], rel=0.01)
