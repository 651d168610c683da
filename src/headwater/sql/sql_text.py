"""SQL text that is put together from several files, and knows where each part of it came from."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from headwater.errors import Problem


@dataclass(frozen=True)
class Piece:
    text: str
    path: str
    line: int
    """Of its start."""
    called_from: tuple[str, int] | None = None
    """Of a piece of a macro: the model, and the line of the call."""

    def problem(self, message: str) -> Problem:
        caller = f" It is called from {self.called_from[0]}:{self.called_from[1]}." if self.called_from else ""
        return Problem(self.path, self.line, message + caller)


@dataclass(frozen=True)
class SqlText:
    pieces: tuple[Piece, ...]

    @classmethod
    def of_file(cls, text: str, path: str, line: int = 1) -> "SqlText":
        return cls((Piece(text, path, line),))

    @cached_property
    def text(self) -> str:
        return "".join(each.text for each in self.pieces)

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(each.text) for each in self.pieces[:-1]), initial=0))

    def place(self, position: int) -> Piece:
        """Returns an empty piece at that place."""
        at = max(bisect_right(self._starts, position) - 1, 0)
        piece = self.pieces[at]
        return replace(piece, text="", line=piece.line + piece.text.count("\n", 0, position - self._starts[at]))

    def between(self, start: int, end: int) -> "SqlText":
        first, last = (max(bisect_right(self._starts, each) - 1, 0) for each in (start, end))
        own = [
            replace(self.place(max(start, offset)), text=piece.text[max(start - offset, 0) : end - offset])
            for piece, offset in zip(self.pieces[first : last + 1], self._starts[first : last + 1], strict=True)
        ]
        return SqlText(tuple(each for each in own if each.text))

    def replacing(self, spans: Iterable[tuple[int, int, "SqlText"]]) -> "SqlText":
        """Each span has a start, an end and what takes its place. None overlaps another."""
        pieces: list[Piece] = []
        done = 0
        for start, end, new in sorted(spans, key=lambda each: each[0]):
            pieces += [*self.between(done, start).pieces, *new.pieces]
            done = end
        return SqlText((*pieces, *self.between(done, len(self.text)).pieces))

    def enclosed(self, after: str = "") -> "SqlText":
        """Puts it in parentheses."""
        first, last = self.place(0), self.place(len(self.text))
        return SqlText((replace(first, text="("), *self.pieces, replace(last, text=f"){after}")))

    def called_from(self, place: tuple[str, int]) -> "SqlText":
        return SqlText(tuple(replace(each, called_from=place) for each in self.pieces))
