"""Goes through a table's pages, and makes sure that they are all of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import pairwise

import httpx

from headwater.errors import DataError
from headwater.ingest.fetchers.replies import Page, Record
from headwater.ingest.fetchers.web import Question, ask, follow, shown
from headwater.ingest.values.records import as_text
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.remote import Paging

_USUAL_CAPS = (1_000, 10_000, 100_000)


@dataclass
class Pages:
    client: httpx.Client
    first: Question
    table: SourceTable
    max_pages: int
    count: int = 0
    rows: int = 0
    totals: list[tuple[str, int]] = field(default_factory=list)
    """What the pages said of the number of rows, and in which field."""
    last: Page | None = None

    def __iter__(self) -> Iterator[list[Record]]:
        asked: set[Question] = set()
        question: Question | None = self._numbered()
        while question is not None:
            if self.count == self.max_pages:
                raise DataError(
                    f"{self._shown} has over {self.max_pages:,} pages. Ask for larger ones, or raise max_pages."
                )
            asked.add(question)
            try:
                page = self._read(question)
            except DataError as error:
                if not self._seems_at_end:
                    raise
                if self.rows in _USUAL_CAPS and self.last and not self.last.says_no_more:
                    raise self._capped(error) from None
                return
            self._note(page)
            question = self._next(question, page)
            if question and question in asked:
                raise self._endless()
            yield page.records

    @property
    def has_shrunk(self) -> bool:
        """A row was deleted meanwhile, so those after it moved up."""
        return any(later < earlier for (_, earlier), (_, later) in pairwise(self.totals))

    def require_all(self) -> None:
        """Call it after the last page."""
        assert self.last is not None
        ending = "but no further page was found. Check `paging`"
        if more := self.last.says_more():
            raise self.last.refusal(*more, ending)
        if self.last.reply.next_link and self.last.records:
            raise DataError(
                f"{self._shown}: the last reply's Link header names a next page, {ending}. Nothing was stored."
            )
        if (total := min(self.totals, key=lambda each: each[1], default=None)) and self.rows < total[1]:
            raise self.last.refusal(*total, f"and {self.rows:,} rows came, {ending}")
        if (pages := self.last.page_total) and self.rows and self.count < pages[1]:
            raise self.last.refusal(*pages, ending)

    @property
    def _shown(self) -> str:
        return shown(self.first.url)

    @property
    def _seems_at_end(self) -> bool:
        """One more page is asked for all the same, since a total may be capped. But then it need not be there."""
        if self.last is None or self.table.paging is None or self.table.paging.by not in ("page", "offset"):
            return False
        has_all_rows = bool(self.totals) and self.rows >= self.totals[-1][1]
        has_all_pages = self.last.page_total is not None and self.count >= self.last.page_total[1]
        return has_all_rows or has_all_pages or self.last.says_no_more or self.last.has_empty_link

    def _read(self, question: Question) -> Page:
        page = Page(ask(self.client, question, self.table.encoding), self.table)
        if page.records and self.last and as_text(page.records) == as_text(self.last.records):
            raise self._endless()
        return page

    def _capped(self, error: DataError) -> DataError:
        return DataError(
            f"{error}\nThat came after exactly {self.rows:,} rows, where many services cut a result off and cap its "
            "total. Narrow the request, or page by a token or an id."
        )

    def _endless(self) -> DataError:
        return DataError(f"{self._shown} gives the same page again, and would never end. Check `paging`.")

    def _note(self, page: Page) -> None:
        self.count, self.rows, self.last = self.count + 1, self.rows + len(page.records), page
        if page.total and page.total[1] > len(page.records):
            self.totals.append(page.total)

    def _numbered(self) -> Question:
        """Returns the next page, where pages go by their number or offset. Otherwise the first."""
        paging = self.table.paging
        if paging is None or paging.by not in ("page", "offset"):
            return self.first
        first = int(paging.by == "page") if paging.first is None else paging.first
        return self.first.with_parameter(
            paging.parameter or "", first + (self.count if paging.by == "page" else self.rows)
        )

    def _next(self, asked: Question, page: Page) -> Question | None:
        """An empty page is the end only where the server has no other way to say so."""
        paging, url = self.table.paging, page.reply.url
        if paging is None:
            return Question(follow(url, page.reply.next_link), asked.body) if page.reply.next_link else None
        if paging.by in ("page", "offset"):
            return self._numbered() if page.records else None
        onward = None if page.says_no_more else _onward(page, paging)
        if onward is None:
            return None
        if paging.by == "url":
            return Question(follow(url, str(onward)), asked.body)
        return Question(url, asked.body).with_parameter(paging.parameter or "", onward)


def _onward(page: Page, paging: Paging) -> object:
    """The last page often lacks the field. But so would the first, if its name were mistyped."""
    path, missing = paging.path or "", object()
    found = page.at(path, missing)
    if found is not missing:
        return found or None
    filled = [name for name, value in page.fields.items() if value and isinstance(value, str | int)]
    alike = [name for name in filled if name.rpartition(".")[2] == path.rpartition(".")[2]]
    is_of_last_row = "-1" in path.split(".")
    if is_of_last_row and page.records:
        raise DataError(f"{shown(page.reply.url)}: the last row has no '{path}' to page by.")
    if not is_of_last_row and (near := alike + get_close_matches(path, filled, cutoff=0.85)):
        raise DataError(f"{shown(page.reply.url)}: the reply has no '{path}' to page by. Did you mean '{near[0]}'?")
    return None
