"""An edit of a table's declaration does not change the past."""

import pytest

from headwater.errors import ActionError, DataError
from tests.ingest.inboxes import SOURCE, bronze, declare, deliver

pytestmark = pytest.mark.long

PLAIN = "id:integer v:integer"


def history(shop, column="v"):
    return shop.rows(f"select id, {column}, _valid_to is null from bronze.t_history order by id, _delivery")


def test_files_keep_the_apply_that_they_were_loaded_with_until_a_full_refresh(shop):
    declare(shop, PLAIN, apply="replace")
    deliver(shop, {"a.csv": "id,v\n1,1\n2,1\n"})
    deliver(shop, {"b.csv": "id,v\n2,2\n"})
    declare(shop, PLAIN)
    deliver(shop, {"c.csv": "id,v\n3,3\n"})
    shop.remove("data/warehouse.duckdb")
    shop.run()
    assert bronze(shop) == [(2, 2), (3, 3)]
    shop.act(SOURCE, "replay", is_full_refresh=True)
    assert bronze(shop) == [(1, 1), (2, 2), (3, 3)]


def test_going_over_to_replace_ends_no_version_in_the_past(shop):
    declare(shop, PLAIN, keep_history=True)
    deliver(shop, {"a.csv": "id,v\n1,1\n", "b.csv": "id,v\n2,1\n"})
    declare(shop, PLAIN, keep_history=True, apply="replace")
    shop.run()
    assert history(shop) == [(1, 1, True), (2, 1, True)]
    deliver(shop, {"c.csv": "id,v\n1,1\n"})
    assert history(shop) == [(1, 1, True), (2, 1, False)]
    with pytest.raises(ActionError, match="would rewrite the history of t"):
        shop.act(SOURCE, "replay", is_full_refresh=True)


@pytest.mark.parametrize(
    ("kind", "rule", "old", "new"),
    [
        ("integer", {"min": 0}, "-1", "-2"),
        ("integer", {"required": True}, "", ""),
        ("integer", {"unique": True}, "5", "5"),
        ("text", {"allowed": ["5", "6"]}, "x", "y"),
        ("text", {"pattern": r"\d"}, "x", "y"),
    ],
)
def test_a_new_rule_holds_only_for_new_deliveries_where_there_is_a_history(shop, kind, rule, old, new):
    declare(shop, {"id": "integer", "v": kind}, keep_history=True)
    deliver(shop, {"a.csv": f"id,v\n1,{old}\n2,5\n", "b.csv": "id,v\n1,6\n"})
    before = history(shop)
    declare(shop, {"id": "integer", "v": {"type": kind, **rule}}, keep_history=True)
    deliver(shop, {"c.csv": f"id,v\n3,{new}\n"})
    shop.remove("data/warehouse.duckdb")
    shop.run()
    assert (history(shop), len(before)) == (before, 3)
    assert shop.rows('select "file" from quarantine.t') == [("t/c.csv",)]


def test_a_tightened_rule_keeps_out_what_it_kept_out_before_and_a_loosened_one_lets_it_in(shop):
    for lowest, expected in ((0, [(1, 0)]), (5, [(1, 0)]), (-5, [(1, 0), (2, -1)])):
        declare(shop, {"id": "integer", "v": {"type": "integer", "min": lowest}}, keep_history=True)
        deliver(shop, {"a.csv": "id,v\n1,0\n2,-1\n"})
        assert bronze(shop) == expected


def test_a_new_required_column_refuses_no_file_of_the_history(shop):
    declare(shop, PLAIN, keep_history=True)
    deliver(shop, {"a.csv": "id,v\n1,1\n"})
    declare(shop, {"id": "integer", "v": "integer", "w": {"type": "text", "required": True}}, keep_history=True)
    deliver(shop, {"b.csv": "id,v,w\n1,1,x\n"})
    assert history(shop, "w") == [(1, None, False), (1, "x", True)]


def test_a_type_that_earlier_versions_do_not_fit_is_refused(shop):
    declare(shop, "id:integer v:text", keep_history=True)
    deliver(shop, {"a.csv": "id,v\n1,one\n", "b.csv": "id,v\n1,2\n"})
    declare(shop, PLAIN, keep_history=True)
    with pytest.raises(DataError, match=r"t_history would lose its past.*v is not a whole number"):
        shop.run()
    assert history(shop) == [(1, "one", False), (1, "2", True)]


def test_an_alias_that_old_files_need_cannot_be_dropped_but_a_column_can(shop):
    declare(shop, {"id": "integer", "v": {"type": "text", "aliases": ["old"]}, "w": "text"}, keep_history=True)
    deliver(shop, {"a.csv": "id,old,w\n1,x,x\n", "b.csv": "id,v,w\n1,y,y\n"})
    declare(shop, "id:integer v:text w:text", keep_history=True)
    with pytest.raises(DataError, match=r"aliases: \[old\]"):
        shop.run()
    for other in ({}, {"u": "text"}):
        declare(shop, {"id": "integer", "v": {"type": "text", "aliases": ["old"]}, **other}, keep_history=True)
        shop.run()
    assert history(shop) == [(1, "x", False), (1, "y", True)]


def test_a_person_is_erased_from_deliveries_that_lack_a_column_of_the_key(shop):
    declare(shop, "id:integer email:text")
    deliver(shop, {"a.csv": "id,email\n1,old@example.org\n2,bo@example.org\n"})
    declare(shop, "id:integer email:text tenant:text", key=["tenant", "id"])
    deliver(shop, {"b.csv": "tenant,id,email\na,1,ada@example.org\na,2,bo@example.org\n"})
    done = shop.command("erase", "bronze.t", "email=ada@example.org", "--yes")
    assert (done.returncode, bronze(shop, "tenant, id")) == (0, [("a", 2)]), done.stderr
