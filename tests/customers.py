"""A project that serves a document for each customer."""

from headwater.serve.documents.snapshots import ROW_MARKS
from headwater.serve.store import pages_of

SOURCE, PUBLICATION = "include/sources/shop.yaml", "include/publications/shop.yaml"
GOLD_MODEL = "include/sql/shop/gold/customers.sql"
HEADER = "id,email,city,spent"

FILES = {
    SOURCE: """
        type: files
        description: Customers.
        schedule: "0 * * * *"
        tables:
          customers:
            folder: customers
            key: [id]
            columns:
              id: text
              email: {type: text, personal: true}
              city: text
              spent: {type: double, min: 0}
    """,
    "include/sql/shop/silver/customers.sql": """
        /* key: [id] */
        select id, lower(email) as email, city, spent from bronze.customers
    """,
    GOLD_MODEL: """
        /* key: [id] */
        select id, email, city, spent from silver.customers where city <> 'gone'
    """,
    PUBLICATION: """
        description: Publishes the customers.
        collection: customers
        id: id
        snapshots: false
        document: {table: gold.customers}
    """,
}


def become_customers(workspace):
    workspace.remove("include")
    for path, text in FILES.items():
        workspace.write(path, text)
    return workspace


def deliver(workspace, *rows, file="customers.csv"):
    workspace.drop(f"customers/{file}", "\n".join([HEADER, *rows]))


def served(workspace):
    """Each document's row."""
    documents = (each for page in pages_of(workspace.store, "customers", 1000) for each in page.values())
    marks = (*ROW_MARKS, "schema_version")
    return sorted(({name: each[name] for name in each if name not in marks} for each in documents), key=_id)


def in_gold(workspace):
    return sorted(workspace.frame("select * from gold.customers").to_dict("records"), key=_id)


def changed_ids(workspace):
    """As a reader of the control document finds them."""
    control = workspace.control
    parts = workspace.store.collection(control["changed_ids"]).values()
    return {name for part in parts if part["sequence"] == control["sequence"] for name in part["ids"]}


def _id(row):
    return row["id"]
