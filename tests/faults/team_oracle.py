"""What the project of tests/team.py may serve, worked out in plain Python. It imports nothing of Headwater."""

from dataclasses import dataclass, field
from itertools import product


@dataclass
class Source:
    files: list = field(default_factory=list)
    """The rows of each file that was dropped, in order."""
    fetched: int = 0
    withdrawn: frozenset = frozenset()
    moments: list = field(default_factory=list)
    """Each state that its table has had."""

    def fetch(self):
        self.fetched = len(self.files)
        self._note_moment()

    def roll_back(self, kept):
        self.withdrawn = frozenset(range(self.fetched)) - kept
        self._note_moment()

    @property
    def loaded(self):
        return frozenset(range(self.fetched)) - self.withdrawn

    @property
    def newest(self):
        """The table with every file that has been dropped, fetched or not."""
        return self._rows(set(range(len(self.files))) - self.withdrawn)

    def _note_moment(self):
        if (rows := self._rows(self.loaded)) not in self.moments:
            self.moments.append(rows)

    def _rows(self, numbers):
        return {key: tuple(rest) for number in sorted(numbers) for key, *rest in self.files[number]}


def readers_see(orders, fees, bonus, factor):
    """Returns what each DAG's readers see if all is built from one moment of the sources and the code."""
    amounts = {}
    for customer, amount in orders.values():
        amounts.setdefault(customer, []).append(amount)
    gross = {customer: sum(each) + bonus for customer, each in amounts.items()}
    cost = {customer: each // 10 * factor + fees[1][0] for customer, each in gross.items()}
    customers = {each: (gross[each], cost[each], cost[each] // 5, max(amounts[each])) for each in gross}
    costs = {customer: (each,) for customer, each in cost.items()}
    return {
        "transform_sales_gold": {customer: (each,) for customer, each in gross.items()},
        "transform_finance_gold": costs,
        "transform_crm_gold": customers,
        "serve_crm": {"documents": customers, "gold.customers": customers, "gold.cost": costs},
        "serve_board": {each: gross[each] - cost[each] for each in gross},
    }


class Oracle:
    def __init__(self):
        self.orders, self.fees = Source(), Source()
        self.code = {"bonus": [0], "factor": [1]}
        """Each value that these numbers in the SQL have had in the main checkout. The last is today's."""

    def newest(self):
        return readers_see(self.orders.newest, self.fees.newest, self.code["bonus"][-1], self.code["factor"][-1])

    def is_of_one_moment(self, unit, seen):
        choices = product(reversed(self.orders.moments), self.fees.moments, *map(set, self.code.values()))
        return any(readers_see(*each)[unit] == seen for each in choices)
