"""A sql source with one table, of the orders in the shop's database."""

import json

ORDERS = "select id, total from bronze.orders order by id"
LOCAL_TIMES = {"sqlite": "text", "postgres": "timestamp", "sqlserver": "datetime2", "mysql": "datetime"}


def declare(shop, timezone="UTC", **table):
    columns = {"id": "integer", "total": {"type": "decimal(12,2)", "min": 0}, "changed_at": "timestamp"}
    table = {"key": ["id"], "columns": columns | table.pop("columns", {}), **table}
    source = {
        "type": "sql",
        "description": "Orders.",
        "schedule": "0 * * * *",
        "connection": "till",
        "timezone": timezone,
    }
    shop.write("include/sources/shop.yaml", json.dumps(source | {"tables": {"orders": table}}))


def order(execute, number, total, time):
    changed_at = f"'2024-01-31T{time}:00'" if time else "null"
    execute(f"insert into orders values ({number}, {total}, '100% ''{{{{ ds }}}}''', {changed_at})")
