"""What a copy of a database's table must hold, worked out in plain Python. It imports nothing of Headwater."""

from dataclasses import dataclass, field


@dataclass
class Copy:
    """A total below zero breaks the table's rule."""

    rows: dict = field(default_factory=dict)
    rejected: dict = field(default_factory=dict)
    """By key, whether someone has accepted that its update was rejected."""
    versions: dict = field(default_factory=dict)
    """Each total that a key has had in turn."""

    @property
    def is_outdated(self):
        return any(key in self.rows and not is_accepted for key, is_accepted in self.rejected.items())

    def update(self, fetched):
        for key, total in fetched.items():
            if total < 0:
                self.rejected.setdefault(key, False)
                continue
            self.rejected.pop(key, None)
            self.rows[key] = total
            if self.versions.setdefault(key, [])[-1:] != [total]:
                self.versions[key].append(total)

    def replace(self, table):
        self.rows = {key: total for key, total in self.rows.items() if key in table}
        self.rejected = {key: each for key, each in self.rejected.items() if key in table}
        self.update(table)

    def remove(self, keys):
        for key in keys:
            self.rows.pop(key, None)
            self.rejected.pop(key, None)

    def accept(self):
        self.rejected = dict.fromkeys(self.rejected, True)


def newest_of(events):
    """Each event is its position, a key, and a total or None for a deletion."""
    last = {key: total for _, key, total in sorted(set(events), key=lambda each: each[0])}
    return {key: total for key, total in last.items() if total is not None}
