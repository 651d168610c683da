"""The shipped pipeline gives the same tables on every engine."""

import pandas as pd
import pytest

from headwater.ledger.opening import open_warehouse
from headwater.market.simulation import Size, write_market
from headwater.tables.binding import bind_project
from tests.backends import SERVERS, warehouse_on
from tests.market.market import load_real
from tests.market.test_weighting import deliver_weightings
from tests.market.test_wrong_data import Cases, deliver_wrong_data
from tests.standins.analyzer import run_on_analyzer

pytestmark = pytest.mark.cloud


@pytest.fixture(scope="module", params=["dow", "euro", "us", "asia", "simulated", "wrong data", "weightings"])
def world(request, tmp_path_factory):
    """Builds the same inputs on any warehouse. Returns that and the DuckDB build."""

    def build(**roles):
        market = Cases(tmp_path_factory.mktemp("world"))
        market.use(**roles)
        if request.param == "simulated":
            write_market(market.root / "data/inbox", market.root / "include/indices", Size(members=12, years=1))
        elif request.param == "wrong data":
            deliver_wrong_data(market)
        elif request.param == "weightings":
            deliver_weightings(market)
        else:
            load_real(market, request.getfixturevalue("market_data"), request.param)
        market.run()
        return market

    return build, build()


def assert_same(ours, reference, key):
    ours, reference = (each.sort_values(key, ignore_index=True) for each in (ours, reference))
    pd.testing.assert_frame_equal(ours, reference, rtol=1e-9, atol=1e-11)


def stored(market):
    with open_warehouse(market.services).transaction() as db:
        units = {name: db.ledger.releases.newest_number(name) for name in market.project.units}
        return {
            name: (each.key, db.engine.arrow(each.relation()).read_all())
            for name, each in db.ledger.tables.pinned(units).items()
        }


@pytest.mark.parametrize("server", SERVERS)
def test_every_table_is_the_same_as_on_duckdb(world, server, request, monkeypatch):
    build, reference = world
    expected = stored(reference)
    assert len(expected["gold.index_performance"][1]) > 100
    with warehouse_on(server, request, monkeypatch) as warehouse:
        market = build(warehouse=warehouse)
        found = stored(market)
        assert found.keys() == expected.keys()
        for name, (key, rows) in found.items():
            assert_same(rows.to_pandas(), expected[name][1].to_pandas(), key)
        assert market.control["indexes"] == reference.control["indexes"] != []

        for dag in ("transform_stoxx_silver", "transform_stoxx_gold"):
            assert ": 0 of " in market.tasks(dag, force=True).message, "a rebuild must find no difference"


def test_the_marts_give_the_same_rows_on_googles_analyzer(world):
    _, market = world
    columns, _ = bind_project(market.project)
    marts = market.project.units["serve_stoxx"].models.values()
    assert len(marts) == 4
    for model in marts:
        inputs = {name: (columns[name], market.rows(f"select * from {name}")) for name in model.reads}
        rows = run_on_analyzer(model.query, inputs, columns[model.table])
        assert rows
        ours = pd.DataFrame(rows, columns=list(columns[model.table]))
        assert_same(ours, market.frame(f"select * from {model.table}"), model.header.key)
