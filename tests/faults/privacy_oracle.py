"""What may be shown and what must be kept, worked out in plain Python. It imports nothing of Headwater."""

from dataclasses import dataclass, field

PLANTED = {"email": "zqmail", "note": "zqnote"}
"""Every value of each of these columns has this in it, and nothing else has."""


def email_of(person):
    return f"zqmail{person:04}@x.org"


def note_of(person):
    return f"zqnote{person:04}n"


@dataclass
class People:
    rows: dict = field(default_factory=dict)
    """Each person's key is their number, and this has what they have spent."""
    erased: set = field(default_factory=set)
    marked: set = field(default_factory=lambda: set(PLANTED))
    undeclared: set = field(default_factory=set)
    is_source_broken: bool = False

    @property
    def never_shown(self):
        """A column that no sound source declares is not known to be harmless."""
        columns = PLANTED if self.is_source_broken else self.marked | self.undeclared
        return [PLANTED[each] for each in columns]

    @property
    def never_stored(self):
        return [each for person in self.erased for each in (email_of(person), note_of(person))]

    def deliver(self, person, spent):
        if person not in self.erased and spent >= 0:
            self.rows[person] = spent

    def erase(self, person):
        self.erased.add(person)
        self.rows.pop(person, None)
