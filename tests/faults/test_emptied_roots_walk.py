"""Roots lose and regain their documents at random, among holds. Only a loss that looks like a fault is refused."""

import random
from collections import Counter

import pytest

from headwater.errors import DataError

SHOPS = ("north", "south")
MANY = 20


def rows_of(shop, size, is_held, price):
    """Only items under 100 are on the shelves. The sign is never there, and its price of 0 holds the shop."""
    items = [f"{shop}{n},{shop},{price if n < size else 100}" for n in range(MANY)]
    return [*items, f"{shop}_sign,{shop},{0 if is_held else 100}"]


def looks_like_a_fault(served, sizes, held):
    lost = [len(served[shop]) for shop, size in sizes.items() if size == 0 and shop != held]
    return any(each >= MANY for each in lost) or (any(lost) and not any(sizes.values()))


@pytest.mark.long
def test_a_root_is_emptied_unless_all_are_or_it_loses_many(shop):
    rng, outcomes = random.Random(4), Counter()
    shop.edit("include/sql/shop/marts/shelves.sql", "gold.items", "gold.items where price > 0 and price < 100")
    served = {name: {} for name in SHOPS}
    for price in range(1, 15):
        sizes = {name: rng.choice([0, 0, 1, MANY - 1, MANY]) for name in SHOPS}
        held = rng.choice([None, None, None, *SHOPS]) if price > 1 else None
        shop.stock(*(row for name in SHOPS for row in rows_of(name, sizes[name], name == held, price)))
        ready = {name: size for name, size in sizes.items() if name != held}
        if looks_like_a_fault(served, sizes, held):
            with pytest.raises(DataError, match="may_be_empty"):
                shop.run()
            outcomes["refused"] += 1
        else:
            shop.run()
            outcomes["emptied"] += any(served[name] and not size for name, size in ready.items())
            served |= {name: {f"{name}{n}": price for n in range(size)} for name, size in ready.items()}
        assert shop.served_shops() == served
    assert outcomes["refused"]
    assert outcomes["emptied"]
