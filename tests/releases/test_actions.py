"""A run carries out an operator's action once, however often Airflow starts it."""

import pytest

from tests.workspace import BAD, GOLD, GOOD, INGEST, SERVE

ALWAYS = {"start": "2024-01-01", "end": "2999-01-01"}


@pytest.mark.long
@pytest.mark.every_engine
@pytest.mark.parametrize("dag", [INGEST, GOLD, SERVE])
def test_a_rollback_that_is_cleared_later_does_not_roll_back_again(spoiled, dag):
    spoiled.dag_run(dag, "old", "rollback", to_release=1)
    spoiled.act(dag, "resume")
    spoiled.stock("plum,south,4", file="next.csv")
    spoiled.run()
    before = spoiled.layers()
    assert "does not repeat" in spoiled.dag_run(dag, "old", "rollback", to_release=1).message
    spoiled.run()
    assert (spoiled.layers(), spoiled.status(dag).state) == (before, "fresh")


@pytest.mark.long
def test_nor_does_one_that_another_run_finished_or_that_the_warehouse_has_forgotten(spoiled, backups):
    spoiled.dag_run(INGEST, "old", "rollback", to_release=1, stop_before="release")
    spoiled.run()
    spoiled.stock("plum,south,4", file="next.csv")
    spoiled.act(INGEST, "resume")
    for _ in range(2):
        assert "does not repeat" in spoiled.dag_run(INGEST, "old", "rollback", to_release=1).message
        backups.lose()
        spoiled.run()
    assert spoiled.served_shops() == GOOD | {"south": {"plum": 4}}


def test_a_cleared_resume_ends_no_later_hold_and_a_cleared_backfill_restores_nothing(spoiled):
    spoiled.dag_run(INGEST, "backfill", "backfill", **ALWAYS)
    spoiled.act(INGEST, "rollback", to_release=2)
    spoiled.dag_run(INGEST, "resume", "resume")
    spoiled.act(INGEST, "rollback", to_release=1)
    spoiled.dag_run(INGEST, "resume", "resume")
    assert spoiled.status(INGEST).state == "held"
    spoiled.act(INGEST, "resume")
    spoiled.dag_run(INGEST, "backfill", "backfill", **ALWAYS)
    spoiled.run()
    assert spoiled.served_shops() == GOOD


def test_an_action_whose_run_is_cleared_before_it_ends_is_finished(spoiled):
    for action, details, served in (("rollback", {"to_release": 1}, GOOD), ("resume", {}, BAD)):
        spoiled.dag_run(GOLD, action, action, stop_before="release", **details)
        assert not spoiled.dag_run(GOLD, action, action, **details).is_skipped
        spoiled.run()
        assert spoiled.served_shops() == served


def test_a_resume_after_a_rollback_that_was_cut_short_keeps_its_withdrawals(spoiled):
    spoiled.dag_run(INGEST, "rollback", "rollback", to_release=1, stop_before="load")
    spoiled.act(INGEST, "resume")
    assert spoiled.served_shops() == GOOD
