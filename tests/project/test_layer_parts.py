import random
from graphlib import TopologicalSorter

import pytest

from headwater.orchestration.rendering.dag_files import render_all
from headwater.project.layer_parts import part_of_each
from tests.team import COST, FINANCE, LATER_SALES, SALES

TIERS = "include/sql/sales/gold/tiers.sql"


def test_the_later_part_of_a_layer_is_a_dag_of_its_own(new_team):
    project = new_team.project
    assert [project.units[dag].tables for dag in (SALES, FINANCE, LATER_SALES)] == [
        ("gold.gross",),
        ("gold.cost",),
        ("gold.tiers",),
    ]
    assert 'AssetAny(asset("gold.cost"))' in render_all(project)[f"transform/{LATER_SALES}.py"]


@pytest.mark.parametrize(("path", "dag"), [(COST, FINANCE), (TIERS, LATER_SALES)])
def test_a_mistake_takes_out_only_its_own_part(new_team, path, dag):
    dags = new_team.project.units.keys()
    new_team.edit(path, "select", "selct")
    project = new_team.project
    assert (list(project.broken), project.units.keys()) == ([dag], dags - {dag})


def test_models_that_do_read_each_other_in_a_circle_are_refused(new_team):
    new_team.edit(COST, "gold.gross", "gold.tiers")
    [problem] = new_team.project.problems
    assert "gold.cost -> gold.tiers -> gold.cost" in problem.message


@pytest.mark.long
def test_a_model_that_moves_to_the_later_part_can_be_read_all_along(team):
    team.edit(TIERS, "cost // 5 as tier from gold.cost", "gross // 50 as tier from gold.gross")
    team.run()
    assert LATER_SALES not in team.states()
    team.edit(TIERS, "gross // 50 as tier from gold.gross", "cost as tier from gold.cost")
    team.run_only(SALES)
    assert team.table("gold.tiers") == {1: (2,)}
    team.run()
    assert (team.customers(), set(team.states().values())) == ({1: (100, 11, 11, 100)}, {"fresh"})


@pytest.mark.parametrize("seed", range(3))
def test_any_models_without_a_circle_give_dags_without_one(seed):
    rng = random.Random(seed)
    for _ in range(100):
        tables = [f"t{number}" for number in range(12)]
        layers = {table: rng.choice("abcd") for table in tables}
        reads = {table: rng.sample(tables[:at], min(at, rng.randint(0, 2))) for at, table in enumerate(tables)}
        parts = part_of_each(layers, reads)
        order = TopologicalSorter()
        for table in tables:
            order.add(parts[table], *{parts[each] for each in reads[table]} - {parts[table]})
        order.prepare()  # raises if there is a circle
        assert all(parts[table].startswith(layers[table]) for table in tables)


def test_a_layer_that_is_only_downstream_of_a_circle_stays_whole():
    layers = {"orders": "sales", "mrr": "finance", "late": "sales", "early": "a", "last": "a", "next": "b"}
    reads = {"orders": [], "mrr": ["orders"], "late": ["mrr"], "early": [], "last": ["late"], "next": ["early"]}
    assert set(part_of_each(layers, reads).values()) == {"sales", "sales_2", "finance", "a", "b"}


@pytest.mark.long
def test_a_rollback_to_before_a_table_came_into_its_dag_says_that_it_cannot_be_read(team):
    team.write("include/sql/sales/gold/report.sql", "/* key: [customer] */ select customer from gold.cost")
    team.run()
    for is_dry_run in (True, False):
        results = team.act(LATER_SALES, "rollback", is_dry_run, to_release=1)
        assert "gold.report cannot be read until the resume" in results[LATER_SALES, "plan"].message
    assert team.status(LATER_SALES).reasons[1] == "until then, these cannot be read: gold.report"
