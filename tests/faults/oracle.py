"""What the docs say that readers should see, worked out in plain Python. It imports nothing of Headwater."""

import copy
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class File:
    """One saving of a file. No two have the same bytes."""

    rows: tuple


@dataclass(frozen=True, eq=False)
class Release:
    unit: str
    state: object
    edit_counts: tuple = ()
    """Of each layer, at the time."""


@dataclass
class Source:
    unit: str
    replaces_file: bool
    inbox: dict = field(default_factory=dict)
    """By name, in the order that they were saved."""
    hold: Release | None = None
    log: list = field(default_factory=list)
    withdrawn: frozenset = frozenset()
    series: dict = field(default_factory=dict)
    """For each delivered file, the first of those that it corrects."""
    series_at: dict = field(default_factory=dict)
    replaces_table: bool = False

    def fetch(self):
        if self.hold:
            return
        for name, file in self.inbox.items():
            if file not in self.series:
                self.series[file] = self.series_at.get(name, file)
                self.log.append(file)
            self.series_at[name] = self.series[file]

    @property
    def state(self):
        return tuple(file for file in self.log if file not in self.withdrawn)

    def roll_back(self, release):
        self.withdrawn, self.hold = frozenset(self.log) - set(release.state), release

    @property
    def rows(self):
        if self.replaces_table:
            return list(self.state[-1].rows) if self.state else []
        files = {self.series[file]: file for file in self.state}.values() if self.replaces_file else self.state
        return [row for file in files for row in file.rows]

    @property
    def has_rejected_update(self):
        """An item's last row has a price below 0, which is rejected, and so bronze still serves an earlier one."""
        if self.replaces_file or self.replaces_table:
            return False
        last_prices = {item: price for item, _, price in self.rows}
        return any(price >= 0 > last_prices[item] for item, _, price in self.rows)


@dataclass(eq=False)
class Layer:
    unit: str
    setting: int
    """The number in its SQL that an edit changes."""
    state: dict | None = None
    released_by: str | None = None
    hold: Release | None = None
    edit_count: int = 0

    @property
    def is_readable(self):
        return self.released_by == self.unit

    def release(self, state):
        self.state, self.released_by = state, self.unit

    def roll_back(self, release):
        self.release(release.state)
        self.hold = copy.copy(release)

    def go_back_to(self, saved, saved_releases):
        """A hold outlasts a restore. A rollback that the backup lacks is made again, if the backup has its release."""
        self.state, self.released_by = saved.state, saved.released_by
        if self.hold and self.hold is not saved.hold:
            can_repeat = self.hold.unit == self.unit and any(each.state is self.hold.state for each in saved_releases)
            self.state, self.released_by = (self.hold.state, self.unit) if can_repeat else (None, None)


@dataclass
class Publication:
    unit: str
    collection: str
    documents_of: object
    collections: dict = field(default_factory=dict)
    """What is served, also under the names that it had."""
    hold: Release | None = None
    exists: bool = True

    @property
    def state(self):
        return self.collections.get(self.collection, {})

    def roll_back(self, release):
        self.collections[self.collection], self.hold = release.state, release


def by_shop(gold):
    shops = {}
    for item, (shop, value) in gold.items():
        shops.setdefault(shop, {})[item] = value
    return shops


def places_in_shops(gold):
    ranked = (sorted(items, key=lambda item: (items[item], item)) for items in by_shop(gold).values())
    return {item: place for items in ranked for place, item in enumerate(items, 1)}


def by_item(gold):
    return {item: value for item, (_, value) in gold.items()}


class Oracle:
    def __init__(self):
        self.items = Source("ingest_shop", replaces_file=False)
        self.till = Source("ingest_till", replaces_file=True)
        self.stock = Source("ingest_stock", replaces_file=False, replaces_table=True)
        """Each of its files is a dataset of several parts. Nothing reads it."""
        self.accepted = set()
        """The items that a person has accepted. No restore or loss of the warehouse takes one back."""
        self.silver, self.gold = Layer("transform_shop_silver", 0), Layer("transform_shop_gold", 1)
        self.shops = Publication("serve_shop", "shops", by_shop)
        self.tags = Publication("serve_tags", "tags", by_item)
        self.sources, self.layers = [self.items, self.till], [self.silver, self.gold]
        self.publications = [self.shops, self.tags]

    @property
    def parts(self):
        return [*self.sources, self.stock, *self.layers, *(each for each in self.publications if each.exists)]

    def waits(self, part):
        """For a layer that was moved to another domain while it was held, and so has no release there."""
        if part is self.gold:
            return not self.silver.is_readable
        return isinstance(part, Publication) and not self.gold.is_readable

    def keeps_edits_waiting(self, part=None):
        """An edit or a resume waits while a layer above it is held on other code than it has now."""
        above = self.layers[: self.layers.index(part)] if part in self.layers else self.layers
        return not isinstance(part, Source) and any(
            each.hold and each.hold.edit_counts[at] != each.edit_count for at, each in enumerate(above)
        )

    def is_behind_a_hold(self, part):
        """Nothing is fresh while something upstream of it is held, or waits for a person."""
        if isinstance(part, Source):
            return False
        layers = self.layers[: self.layers.index(part)] if isinstance(part, Layer) else self.layers
        return self.items.has_rejected_update or any(each.hold for each in (*self.sources, *layers))

    def run(self):
        for source in (*self.sources, self.stock):
            source.fetch()
        if not self.silver.hold:
            self.silver.release(self._silver())
        if not self.gold.hold and not self.waits(self.gold):
            self.gold.release(self._gold())
        for each in self.publications:
            if each.exists and not each.hold and not self.waits(each):
                each.collections[each.collection] = each.documents_of(self.gold.state)

    def _silver(self):
        stock = {item: (shop, price) for item, shop, price in self.items.rows if price >= 0}
        return {
            item: (shop, price + self.silver.setting, sum(sold for name, sold in self.till.rows if name == item))
            for item, (shop, price) in stock.items()
        }

    def _gold(self):
        return {
            item: (shop, price * self.gold.setting + 1000 * sold)
            for item, (shop, price, sold) in self.silver.state.items()
        }
