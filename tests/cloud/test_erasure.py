"""An erasure on the stand-ins for BigQuery, a bucket and Firestore, through their real clients."""

import pytest

from headwater.serve.stores import open_analytics
from tests.customers import PUBLICATION, become_customers, deliver
from tests.traces import unpacked
from tests.workspace import INGEST, SERVE

pytestmark = pytest.mark.cloud

EMAIL = "zq7xk@gone.org"


def objects_in(folder):
    return {each.name: folder.read(each.name) for each in folder.entries()}


def stores_with_her(shop, lake, firestore, prefix):
    client = open_analytics(shop.services).client
    datasets = (each for each in client.list_datasets() if each.dataset_id.startswith(prefix))
    tables = [table for each in datasets for table in client.list_tables(each.reference)]
    contents = {
        "bucket": repr([list(unpacked(each)) for each in objects_in(lake).values()]),
        "BigQuery": repr([list(client.list_rows(client.get_table(each.reference))) for each in tables]),
        "Firestore": str(firestore.documents),
    }
    return [name for name, content in contents.items() if EMAIL in content]


def test_she_leaves_all_three_and_again_after_backups_are_copied_over_them(shop, bigquery, bucket, firestore):
    become_customers(shop)
    folders = shop.services.profile.folders | {"exports": f"{bucket}/exports"}
    shop.use(analytics=bigquery, stage=f"{bucket}/stage", documents={"engine": "firestore"}, folders=folders)
    shop.write("include/sql/shop/marts/people.sql", "/* key: [email] */ select email, city, spent from gold.customers")
    exports = "exports: {bi: {tables: [marts.people]}}"
    shop.write(
        PUBLICATION, f"{{description: P., collection: people, id: email, document: {{table: marts.people}}, {exports}}}"
    )
    for spent in (1, 2):
        deliver(shop, "a,a@x.org,Oslo,1", f"z,{EMAIL},Bern,{spent}", file=f"{spent}.csv")
        shop.run()
    lake, prefix, analytics = shop.services.folder(bucket), bigquery["dataset_prefix"], open_analytics(shop.services)
    assert stores_with_her(shop, lake, firestore, prefix) == ["bucket", "BigQuery", "Firestore"]
    objects, documents = objects_in(lake), dict(firestore.documents)
    notes = analytics.client.list_rows(analytics.client.get_table(f"test.{prefix}pending.replica_versions"))
    versions = ", ".join(repr(tuple(row.values())) for row in notes)

    done = shop.command("erase", "bronze.customers", f"email={EMAIL}", "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (stores_with_her(shop, lake, firestore, prefix), set(shop.states().values())) == ([], {"fresh"})

    for name, content in objects.items():
        lake.write(name, content)
    firestore.documents |= documents
    for statement in (
        f"insert into `test.{prefix}marts.people` values ('{EMAIL}', 'Bern', 2)",
        f"delete from `test.{prefix}pending.replica_versions` where true",
        f"insert into `test.{prefix}pending.replica_versions` values {versions}",
    ):
        analytics.client.query(statement).result()
    shop.run()
    assert "the stage has missed an erasure" in shop.status(INGEST).reasons[0]
    assert "the collection people and the analytics engine and the export exports/bi/" in shop.status(SERVE).reasons[0]
    assert shop.command("erase", "--finish").returncode == 0
    assert (stores_with_her(shop, lake, firestore, prefix), set(shop.states().values())) == ([], {"fresh"})
    assert list(shop.store.collection("people")) == ["a@x.org"]
