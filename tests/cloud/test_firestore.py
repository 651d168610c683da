"""Publishing through the real Firestore client."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from headwater.errors import DataError
from headwater.serve.documents.change_lists import ChangeList
from tests import customers
from tests.workspace import GOLD, INGEST, SERVE, SILVER, Workspace

pytestmark = pytest.mark.cloud


def publisher(folder):
    workspace = Workspace(folder).become_shop()
    workspace.use(documents={"engine": "firestore"})
    workspace.edit("include/publications/shop.yaml", "id: shop", "id: shop\ngrace_hours: 0")
    return workspace


def up_to_gold(workspace, price):
    workspace.stock(f"apple,north,{price}", f"pear,north,{price}", f"plum,south,{price}")
    for dag in (INGEST, SILVER, GOLD):
        workspace.tasks(dag, run_id=str(price))


def served_price(workspace):
    """Every item has one price in one publication, so two prices are a mixture."""
    shops = workspace.served_shops()
    assert {name: list(items) for name, items in shops.items()} == {"north": ["apple", "pear"], "south": ["plum"]}
    assert {name: root["snapshot"] for name, root in workspace.store.collection("shops").items()} == workspace.control[
        "snapshots"
    ]
    [price] = {price for items in shops.values() for price in items.values()}
    return price


@pytest.mark.parametrize("moment", ["before_commit", "after_commit"])
def test_a_failure_at_each_write_in_turn_never_leaves_a_mixed_publication(tmp_path, firestore, monkeypatch, moment):
    monkeypatch.setattr("headwater.serve.documents.firestore._BATCH_WRITES", 1)
    workspace = publisher(tmp_path)
    for price in (1, 2):  # the second gives the clean-up something to delete
        up_to_gold(workspace, price)
        workspace.run(SERVE)

    seen = []
    for failing in itertools.count():
        old, new = failing + 2, failing + 3
        commits = itertools.count()

        def fail_once(request, context, commits=commits, failing=failing):
            if next(commits) == failing:
                context.abort(grpc.StatusCode.INTERNAL, "injected")

        up_to_gold(workspace, new)
        setattr(firestore, moment, fail_once)
        has_failed = any(isinstance(each, Exception) for each in workspace.attempt(SERVE).values())
        firestore.reset()
        seen.append({old: "old", new: "new"}[served_price(workspace)])
        workspace.run(SERVE)
        assert (served_price(workspace), workspace.control["sequence"]) == (new, new)
        if not has_failed or failing == 12:
            break
    # Five snapshot documents, then the switch, then deletions.
    switched_at = 6 if moment == "before_commit" else 5
    assert seen == ["old"] * switched_at + ["new"] * (len(seen) - switched_at)
    assert len(seen) > 10


def test_documents_whose_index_entries_fill_a_commit_are_written_and_deleted(tmp_path, firestore):
    store, collection = publisher(tmp_path).store, "wide/a_root_with_a_long_name/snapshots/000001-0123abcd/members"
    documents = {f"{collection}/{n}": {f"field_{each}": 1.5 for each in range(70)} for n in range(500)}
    store.write(documents)
    assert store.count([collection]) == 500
    store.write(dict.fromkeys(documents))
    assert store.count([collection]) == 0


@pytest.mark.parametrize("breaks_at", [0, 2])
def test_a_stream_that_breaks_is_taken_up_where_it_was(tmp_path, firestore, breaks_at):
    store, documents = publisher(tmp_path).store, {name: {"n": 1} for name in "abcd"}
    store.write({f"broken{breaks_at}/{name}": each for name, each in documents.items()})

    def break_once(position, context):
        if position == breaks_at:
            firestore.reset()
            context.abort(grpc.StatusCode.UNAVAILABLE, "injected")

    firestore.before_reply = break_once
    assert store.collection(f"broken{breaks_at}") == documents


@pytest.mark.parametrize("is_first", [True, False])
def test_of_two_racing_publishers_one_wins_whole(tmp_path, firestore, is_first):
    rivals = {10: publisher(tmp_path / "one"), 20: publisher(tmp_path / "other")}
    if not is_first:
        up_to_gold(rivals[10], 1)
        rivals[10].run(SERVE)
    for price, workspace in rivals.items():
        up_to_gold(workspace, price)
        workspace.tasks(SERVE, stop_before="update_control_document")

    # Both have read the control document, and found it as they expected, before either commits.
    both = threading.Barrier(2, timeout=60)
    firestore.before_commit = lambda request, context: both.wait()
    with ThreadPoolExecutor(2) as threads:
        tries = {price: threads.submit(each.task, SERVE, "update_control_document") for price, each in rivals.items()}
    firestore.reset()

    [winner] = [price for price, each in tries.items() if each.exception() is None]
    with pytest.raises(DataError, match="another publisher"):
        tries[30 - winner].result()
    assert served_price(rivals[winner]) == winner


@pytest.mark.parametrize("moment", ["before_commit", "after_commit"])
def test_rows_end_equal_to_the_table_after_a_failure_at_each_write(tmp_path, firestore, monkeypatch, moment):
    monkeypatch.setattr("headwater.serve.documents.firestore._BATCH_WRITES", 1)
    monkeypatch.setattr("headwater.serve.documents.row_documents.IDS_A_PART", 2)
    workspace = customers.become_customers(publisher(tmp_path))

    def up_to_gold_with(day):
        rows = ("same,s@x.org,Oslo,0", f"a,a@x.org,Oslo,{day}", f"n{day},n@x.org,Oslo,1", f"n{day - 1},,gone,1")
        customers.deliver(workspace, *rows, file=f"{day}.csv")
        for dag in (INGEST, SILVER, GOLD):
            workspace.tasks(dag, run_id=str(day))

    def on_write(name, _):
        if name.endswith("serving_control/current"):
            documents = (each for path, each in firestore.documents.items() if "/customers/" in path)
            announced.append(
                sorted((each.fields["id"].string_value, each.fields["spent"].double_value) for each in documents)
            )

    up_to_gold_with(0)
    workspace.run(SERVE)
    for failing in itertools.count():
        commits, announced, day = itertools.count(), [], 2 * failing + 1

        def fail_once(request, context, commits=commits, failing=failing):
            if next(commits) == failing:
                context.abort(grpc.StatusCode.INTERNAL, "injected")

        up_to_gold_with(day)
        firestore.on_write = on_write
        setattr(firestore, moment, fail_once)
        has_failed = any(isinstance(each, Exception) for each in workspace.attempt(SERVE).values())
        setattr(firestore, moment, lambda request, context: None)
        assert announced in ([], [[("a", day), (f"n{day}", 1), ("same", 0)]])
        announced.clear()
        up_to_gold_with(day + 1)  # the table moves on before the next run
        workspace.run(SERVE)
        assert announced == [[("a", day + 1), (f"n{day + 1}", 1), ("same", 0)]]
        assert customers.served(workspace) == customers.in_gold(workspace)
        if not has_failed:
            break
    assert failing == 6  # two lists, three documents and the control document


def test_a_day_makes_no_more_calls_for_the_roots_that_did_not_change(tmp_path, firestore):
    calls = []
    for roots in (20, 200):
        firestore.documents.clear()
        workspace = publisher(tmp_path / str(roots))
        workspace.stock(*(f"item{n},shop{n},1" for n in range(roots)))
        workspace.run()
        workspace.stock("item0,shop0,2", file="day.csv")
        firestore.reset()
        results = workspace.run()
        calls.append(firestore.calls)
        assert workspace.served_shops()["shop0"] == {"item0": 2}
        assert "shop19" not in repr(results)
    assert calls[0] == calls[1]


def test_a_list_of_a_thousand_long_ids_is_split_to_fit_its_documents(shop, firestore):
    shop.use(documents={"engine": "firestore"})
    ids = [f"{number:04}".ljust(1400, "x") for number in range(1000)]
    ChangeList.read(shop.store, "serving_control/current", 1).add(ids)
    assert ChangeList.read(shop.store, "serving_control/current", 1).ids == ids
