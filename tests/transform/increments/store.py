"""A project with orders, customers and a till, to which a test adds its own models."""

from itertools import count

DAG = "transform_store_silver"
TABLES = {
    "orders": ("[id]", "id: integer, customer: text, day: date, total: integer, remark: text"),
    "customers": ("[customer]", "customer: text, region: text"),
    "till": ("[shop, day]", "shop: text, day: date, sold: integer"),
}


class Store:
    def __init__(self, workspace):
        self.workspace, self.numbers = workspace, count()
        workspace.remove("include")
        tables = ", ".join(
            f"{name}: {{folder: {name}, key: {key}, deleted_when: gone, columns: {{{columns}, gone: boolean}}}}"
            for name, (key, columns) in TABLES.items()
        )
        workspace.write(
            "include/sources/store.yaml",
            f"{{type: files, description: x, schedule: '@daily', settle: 0 seconds, tables: {{{tables}}}}}",
        )

    def model(self, sql, key="id", more="", name="m"):
        self.workspace.write(f"include/sql/store/silver/{name}.sql", f"/* {{key: [{key}], {more}}} */\n{sql}".encode())

    def drop(self, **tables):
        """A row that ends in `!` is a deletion."""
        for name, rows in tables.items():
            header = [each.partition(":")[0].strip() for each in TABLES[name][1].split(",")]
            lines = [f"{each.removesuffix('!')},{each.endswith('!')}" for each in rows]
            text = "\n".join([",".join([*header, "gone"]), *lines, ""])
            self.workspace.drop(f"{name}/delivery_{next(self.numbers)}.csv", text)

    def deliver(self, **tables):
        """Returns what the task of the model `m` says."""
        self.drop(**tables)
        return self.workspace.run()[DAG, "m"].message

    def rows(self, columns="*"):
        return sorted(self.workspace.rows(f"select {columns} from silver.m"), key=repr)
