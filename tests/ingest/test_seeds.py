"""Small CSV files that are kept with the project."""

import os

import pytest

from headwater.reports.check import advice, check_project

SOURCE, FILE, DAG = "include/sources/lists.yaml", "include/seeds/regions.csv", "ingest_lists"
FIRST = "code,rate\n007,1\nNO,2\n"


@pytest.fixture
def seeded(shop):
    shop.remove("include")
    shop.write(
        SOURCE,
        "{type: seed, description: Lists., tables: {regions: {key: [code], columns: {code: text, rate: integer}}}}",
    )
    shop.write(FILE, FIRST)
    shop.run()
    return shop


def rates(shop):
    return dict(shop.rows("select code, rate from bronze.regions"))


def test_a_seed_is_loaded_when_it_changes_whatever_its_time_and_also_when_it_is_changed_back(seeded):
    assert (rates(seeded), seeded.on_schedule(DAG).is_idle) == ({"007": 1, "NO": 2}, True)
    for text, expected in (("code,rate\nNO,3", {"NO": 3}), (FIRST, {"007": 1, "NO": 2}), ("code,rate\n", {})):
        os.utime(seeded.write(FILE, text), (1e9, 1e9))
        assert seeded.states() == {DAG: "stale"}
        seeded.run()
        assert (rates(seeded), seeded.states()) == (expected, {DAG: "fresh"})


def test_one_bad_row_keeps_the_whole_file_out(seeded):
    seeded.write(FILE, "code,rate\n007,5\nNO,many\n")
    seeded.attempt()
    assert (rates(seeded), seeded.states()) == ({"007": 1, "NO": 2}, {DAG: "doubted"})


def test_check_names_a_seed_that_is_missing_and_one_that_no_source_loads(seeded):
    seeded.move(FILE, "include/seeds/region.csv")
    checked = check_project(seeded.project, seeded.project.profile("local"))
    assert "there is no include/seeds/regions.csv" in str(checked.problems[0])
    assert "headwater add include/seeds/region.csv" in advice(checked)[0]


def test_a_resume_loads_the_file_that_the_project_has(seeded):
    seeded.write(FILE, "code,rate\nNO,3\n")
    seeded.run()
    seeded.act(DAG, "rollback", to_release=1)
    seeded.run()
    assert rates(seeded) == {"007": 1, "NO": 2}
    seeded.act(DAG, "resume")
    assert (rates(seeded), seeded.states()) == ({"NO": 3}, {DAG: "fresh"})
