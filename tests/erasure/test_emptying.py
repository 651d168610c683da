"""An erasure may empty a publication, and lets no other fault do so."""

import pytest

from headwater.errors import DataError
from tests.customers import GOLD_MODEL, PUBLICATION, become_customers, deliver

pytestmark = pytest.mark.long


@pytest.fixture(params=["snapshots: false", "snapshots: true"])
def crm(shop, request):
    become_customers(shop).edit(PUBLICATION, "snapshots: false", request.param)
    deliver(shop, "a,a@x.org,Oslo,1", "b,b@x.org,Rome,2")
    shop.run()
    return shop


def erase(crm, *ids):
    return crm.command("erase", "bronze.customers", *(f"id={each}" for each in ids), "--yes")


def test_an_erasure_that_is_the_only_change_empties_the_publication(crm):
    assert (erase(crm, "a", "b").returncode, crm.control["root_doc_count"]) == (0, 0)


def test_a_wrong_edit_does_not_get_through_with_an_erasure(crm):
    crm.edit(GOLD_MODEL, "city <> 'gone'", "city = 'gone'")
    assert (erase(crm, "a").returncode, crm.control["root_doc_count"]) == (1, 2)
    with pytest.raises(DataError, match="would remove every"):
        crm.run()

    crm.edit(GOLD_MODEL, "city = 'gone'", "city <> 'gone'")
    assert (crm.command("erase", "--finish").returncode, list(crm.store.collection("customers"))) == (0, ["b"])


def test_where_a_delivery_may_be_the_reason_a_person_has_to_allow_it(crm):
    deliver(crm, "a,a@x.org,gone,1", "b,b@x.org,gone,2", file="later.csv")
    with pytest.raises(DataError, match="would remove every"):
        crm.run()
    stopped = erase(crm, "a", "b")
    assert (stopped.returncode, "erase --finish --allow-empty" in stopped.stdout + stopped.stderr) == (1, True)
    assert "The last run of serve_shop failed" in stopped.stderr
    assert (crm.command("erase", "--finish").returncode, crm.control["root_doc_count"]) == (1, 2)

    assert (crm.command("erase", "--finish", "--allow-empty").returncode, crm.control["root_doc_count"]) == (0, 0)
