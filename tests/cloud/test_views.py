"""What analysts have made on Headwater's views outlasts a change of their columns."""

import pytest

from headwater.errors import DataError, UsageError
from tests.backends import unique

pytestmark = [pytest.mark.cloud, pytest.mark.parametrize("engine", ["postgres"])]

LARGE = "include/sql/shop/gold/large.sql"
GRANTS = """
    select grantee, privilege_type, is_grantable from information_schema.role_table_grants
    where table_schema = 'gold' and table_name = 'large' and grantee <> grantor order by 1, 2
"""


def execute(shop, *statements):
    with shop.warehouse.transaction() as db:
        for statement in statements:
            db.execute(statement)


@pytest.fixture
def large(stocked):
    stocked.write(LARGE, "/* key: [item] */ select item, shop, price from gold.items where price > 2")
    stocked.run()
    return stocked


def rename_shop(shop, old="shop", new="shop as store"):
    shop.edit(LARGE, f"item, {old},", f"item, {new},")
    shop.run()


def test_grants_outlast_a_renamed_column_and_none_is_added(large):
    analyst, other = unique(), unique()
    execute(
        large,
        *(f"create role {each}" for each in (analyst, other)),
        f"grant select on gold.large to {analyst} with grant option",
        f"grant select (price, shop) on gold.large to {other}",
        f"alter default privileges in schema gold grant select on tables to {other}",
    )
    rename_shop(large)
    assert large.rows(GRANTS) == [(analyst, "SELECT", "YES")]
    may_read = ", ".join(
        f"has_column_privilege('{other}', 'gold.large', '{each}', 'select')" for each in ("price", "item")
    )
    assert large.rows(f"select {may_read}") == [(True, False)]


def test_views_on_the_columns_that_remain_follow_the_new_rows(large):
    execute(
        large,
        "create view public.prices with (security_barrier) as select item, price from gold.large where item like 'p%'",
        "create view public.total as select sum(price) as total from public.prices",
        "create materialized view public.kept as select item, price from gold.large",
    )
    rename_shop(large)
    rename_shop(large, "shop as store", "shop as outlet")
    large.stock("plum,south,30")
    large.run()
    execute(large, "refresh materialized view public.kept")
    assert (large.rows("select * from public.total"), large.rows("select * from public.kept")) == (
        [(30,)],
        [("plum", 30)],
    )
    [(definition, options)] = large.rows(
        "select pg_get_viewdef(oid), reloptions from pg_class where relname = 'prices'"
    )
    assert ("gold.large" in definition, options) == (True, ["security_barrier=true"])

    large.remove(LARGE)
    with pytest.raises(DataError, match=r"gold.large would be dropped, and these views read that: .*public.kept"):
        large.run()
    execute(large, "drop view public.prices cascade", "drop materialized view public.kept")
    large.run()
    assert large.rows("select count(*) from pg_views where viewname = 'large' or schemaname = 'store'") == [(0,)]


@pytest.mark.parametrize("selected", ["price", "count(*) + 2 as price"])
def test_a_revoked_grant_also_stops_the_views_that_read_through_a_forwarder(large, selected):
    leaver, stayer = unique(), unique()
    for owner in (leaver, stayer):
        execute(
            large,
            f"create role {owner}",
            f"grant select on gold.large to {owner}",
            f"create materialized view public.{owner} as select {selected} from gold.large",
            f"alter materialized view public.{owner} owner to {owner}",
        )
    rename_shop(large)
    rename_shop(large, "shop as store", "shop as outlet")
    [(forwarder,)] = large.rows("select viewname from pg_views where schemaname = 'store'")
    execute(large, f"refresh materialized view public.{leaver}", f"revoke all on gold.large from {leaver}")

    with pytest.raises(UsageError, match=f"{leaver} may no longer read gold.large.*store.{forwarder}"):
        execute(large, f"refresh materialized view public.{leaver}")
    execute(large, f"refresh materialized view public.{stayer}")
    assert large.rows(f"select * from public.{stayer}") == [(3,)]


def test_a_view_on_a_column_that_goes_is_named_and_nothing_changes(large):
    execute(large, "create view public.by_shop as select shop from gold.large")
    with pytest.raises(
        DataError, match=r"gold.large would lose or retype shop, and these views read that: public.by_shop"
    ):
        rename_shop(large)
    assert large.rows("select shop from gold.large") == large.rows("select * from public.by_shop") == [("south",)]
