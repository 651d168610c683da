import pytest

from headwater.market.simulation import Size, write_market
from tests.market.market import Market

pytestmark = pytest.mark.long

SMALL = Size(members=12, years=1)


def test_the_same_seed_writes_the_same_files(tmp_path):
    def files(name, size):
        write_market(tmp_path / name, tmp_path / name, size)
        return {each.relative_to(tmp_path / name): each.read_bytes() for each in (tmp_path / name).rglob("*.*")}

    assert files("one", SMALL) == files("two", SMALL) != files("three", Size(members=12, years=1, seed=8))


def test_the_simulated_market_has_its_faults_is_labelled_and_stays_in_its_profile(tmp_path):
    market = Market(tmp_path)
    write_market(tmp_path / "data/demo/inbox", tmp_path / "data/demo/indices", SMALL)
    market.profile = "demo"
    market.run()

    factsheets = market.store.collection("stoxx_indices").values()
    assert [(each["is_simulated"], each["name"][:9], each["member_count"]) for each in factsheets] == [
        (True, "Simulated", 12)
    ] * 3
    assert market.rows("select count(*) from quarantine.file_prices") == [(3,)]
    assert market.rows("select count(jump_date) from silver.splits") == [(3,)]
    assert market.rows("select count(distinct currency) from silver.prices") == [(6,)]
    assert all(each["gross_level"] > each["level"] for each in factsheets)

    market.profile = "local"
    market.run()
    assert (market.rows("select * from silver.prices"), market.control) == ([], None)
