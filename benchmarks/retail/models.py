"""The pipeline's files. Its SELECTs are the same for Headwater, dbt and SQLMesh."""

from typing import NamedTuple


class Model(NamedTuple):
    key: str
    sql: str
    checks: str = "[]"


KEYS = {"customers": "customer_id", "products": "product_id", "orders": "order_id", "order_lines": "order_id, line"}
SOURCE = """\
type: files
description: A shop's database, as daily exports of the rows that have changed.
schedule: "@daily"
settle: 0 seconds
tables:
  customers:
    folder: customers
    key: [customer_id]
    columns: {customer_id: integer, name: text, country: text, segment: text}
  products:
    folder: products
    key: [product_id]
    columns: {product_id: integer, category: text, cost: "decimal(10,2)"}
  orders:
    folder: orders
    key: [order_id]
    columns: {order_id: integer, customer_id: integer, ordered_at: timestamp, status: text}
  order_lines:
    folder: order_lines
    key: [order_id, line]
    columns: {order_id: integer, line: integer, product_id: integer, quantity: integer, price: "decimal(10,2)"}
"""
PUBLICATION = """\
description: What each customer is worth, for the shop's support desk.
collection: customers
id: customer_id
snapshots: false
document: {table: gold.customer_values}
exports: {finance: {tables: [gold.daily_category_sales, gold.weekly_trend]}}
"""
MODELS = {
    "silver.customers": Model(
        "customer_id",
        "select customer_id, trim(name) as name, upper(country) as country, segment from bronze.customers",
    ),
    "silver.orders": Model(
        "order_id",
        """
        select order_id, customer_id, ordered_at, cast(ordered_at as date) as order_date, status
        from bronze.orders
        where status <> 'cancelled'
        """,
        "[{relationship: {columns: [customer_id], to: bronze.customers}}]",
    ),
    "silver.order_lines": Model(
        "order_id, line",
        """
        select
            l.order_id, l.line, l.product_id, p.category, l.quantity,
            cast(l.quantity * l.price as decimal(14, 2)) as revenue,
            cast(l.quantity * (l.price - p.cost) as decimal(14, 2)) as margin
        from bronze.order_lines as l
        left join bronze.products as p on l.product_id = p.product_id
        where l.quantity > 0
        """,
        "[{not_null: [category]}]",
    ),
    "gold.order_totals": Model(
        "order_id",
        """
        select
            o.order_id, o.customer_id, o.order_date, o.status,
            count(*) as line_count, sum(l.revenue) as revenue, sum(l.margin) as margin
        from silver.orders as o
        inner join silver.order_lines as l on o.order_id = l.order_id
        group by o.order_id, o.customer_id, o.order_date, o.status
        """,
    ),
    "gold.daily_category_sales": Model(
        "order_date, category",
        """
        select o.order_date, l.category, sum(l.quantity) as units, sum(l.revenue) as revenue
        from silver.order_lines as l
        inner join silver.orders as o on l.order_id = o.order_id
        group by o.order_date, l.category
        """,
    ),
    "gold.customer_orders": Model(
        "order_id",
        """
        select
            order_id, customer_id, order_date,
            row_number() over (partition by customer_id order by order_id) as order_number,
            sum(revenue) over (partition by customer_id order by order_id) as revenue_so_far
        from gold.order_totals
        """,
        "[{unique: [customer_id, order_number]}]",
    ),
    "gold.customer_values": Model(
        "customer_id",
        """
        with totals as (
            select customer_id, count(*) as order_count, sum(revenue) as revenue, max(order_date) as last_order_date
            from gold.order_totals
            group by customer_id
        )

        select c.customer_id, c.name, c.country, c.segment, t.last_order_date, t.order_count, t.revenue
        from silver.customers as c
        left join totals as t on c.customer_id = t.customer_id
        """,
    ),
    "gold.weekly_trend": Model(
        "order_date, category",
        """
        select
            order_date, category,
            sum(revenue) over (
                partition by category order by order_date rows between 6 preceding and current row
            ) as revenue_in_7_days
        from gold.daily_category_sales
        """,
    ),
}


def project_files() -> dict[str, str]:
    files = {"include/sources/shop.yaml": SOURCE, "include/publications/shop.yaml": PUBLICATION}
    for table, model in MODELS.items():
        header = f"/*\nkey: [{model.key}]\nchecks: {model.checks}\n*/\n"
        files[f"include/sql/shop/{table.replace('.', '/')}.sql"] = header + model.sql
    return files
