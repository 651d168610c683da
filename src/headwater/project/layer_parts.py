"""Splits a layer into several DAGs where domains read each other in a circle, though their models do not.

In sales.orders -> finance.mrr -> sales.customer_360, the gold of sales is needed both before and after that of finance.
Its later part becomes a DAG of its own, transform_sales_gold_2. A layer that is in no such circle is never split.
"""

from collections import Counter
from collections.abc import Collection, Mapping

Reads = Mapping[str, Collection[str]]


def part_of_each(layers: Mapping[str, str], reads: Reads, unsplittable: Collection[str] = ()) -> dict[str, str]:
    """Returns the DAG that builds each table, given each table's layer and the tables that it reads.

    >>> layers = {"orders": "sales", "mrr": "finance", "customer_360": "sales"}
    >>> part_of_each(layers, {"orders": [], "mrr": ["orders"], "customer_360": ["mrr"]})
    {'orders': 'sales', 'mrr': 'finance', 'customer_360': 'sales_2'}

    Models that do read each other in a circle stay in their layers, where that is reported.
    """
    waiting = {table: {each for each in reads[table] if each in layers} for table in layers}
    parts, counts = {}, Counter[str]()
    while waiting:
        tables = _next_part(layers, waiting, unsplittable) or set(waiting)
        counts.update({layers[table] for table in tables})
        for table in sorted(tables):
            layer = layers[table]
            parts[table] = layer if counts[layer] == 1 else f"{layer}_{counts[layer]}"
        waiting = {table: needs - tables for table, needs in waiting.items() if table not in tables}
    return parts


def _next_part(layers: Mapping[str, str], waiting: Mapping[str, set[str]], unsplittable: Collection[str]) -> set[str]:
    """Returns all of the layers that wait for no other or, if there are none, the part of one that breaks a circle."""
    awaited: dict[str, set[str]] = {layers[table]: set() for table in waiting}
    for table, needs in waiting.items():
        awaited[layers[table]] |= {layers[each] for each in needs} - {layers[table]}
    if whole := {table for table in waiting if not awaited[layers[table]]}:
        return whole
    for layer in sorted(awaited.keys() - set(unsplittable)):
        ready = _buildable_now({table: needs for table, needs in waiting.items() if layers[table] == layer})
        circle = _upstream_of(layer, awaited) - {layer}
        if any(layers[table] in circle and needs & ready for table, needs in waiting.items()):
            return ready
    return set()


def _buildable_now(own: Mapping[str, set[str]]) -> set[str]:
    ready: set[str] = set()
    while more := {table for table, needs in own.items() if table not in ready and needs <= ready}:
        ready |= more
    return ready


def _upstream_of(layer: str, awaited: Mapping[str, set[str]]) -> set[str]:
    found = set(awaited[layer])
    while more := {far for near in found for far in awaited[near]} - found:
        found |= more
    return found
