"""A file is Unicode, or in the code page that its table declares. A code page cannot be told from the bytes."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TextIO

from headwater.errors import AmbiguityError, DataError
from headwater.files import unicode_form

MAX_LINE_LENGTH = 2**22
BLOCK_LENGTH = MAX_LINE_LENGTH - 1
BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"
"""It can start any line, since files that were joined each bring one."""
_TOO_LONG = f"it has a line of over {MAX_LINE_LENGTH:,} characters."
_USUAL_PAGES = ("windows-1252", "windows-1250", "windows-1251")
_WORD = re.compile(r"\w{0,20}([^\x00-\x7f]+)(?:[\w\x80-\U0010ffff]){0,20}")
_STRAY = re.compile("[\udc80-\udcff]")

Opener = Callable[[], BinaryIO]


@dataclass(frozen=True)
class Text:
    open_bytes: Opener
    encoding: str
    errors: str = "strict"

    def open(self) -> TextIO:
        """Line ends stay as they are."""
        return io.TextIOWrapper(self.open_bytes(), self.encoding, self.errors, newline="")

    def read(self) -> str:
        with self.open() as text:
            return text.read()

    def lines(self) -> Iterator[str]:
        with self.open() as text:
            for line in iter(partial(text.readline, MAX_LINE_LENGTH), ""):
                if len(line) == MAX_LINE_LENGTH:
                    raise DataError(_TOO_LONG)
                yield line.removeprefix(BYTE_ORDER_MARK)

    def blocks(self) -> Iterator[str]:
        """Yields many whole lines at a time."""
        with self.open() as text:
            while block := text.read(BLOCK_LENGTH):
                rest = text.readline(MAX_LINE_LENGTH)
                if len(rest) >= MAX_LINE_LENGTH - BLOCK_LENGTH + max(block.rfind("\n"), block.rfind("\r")) + 1:
                    raise DataError(_TOO_LONG)
                yield block + rest

    def is_valid(self) -> bool:
        try:
            with self.open() as text:
                while text.read(2**20):
                    pass
        except UnicodeError:
            return False
        return True


Decode = Callable[[Opener, str | None], Text]
"""Is given a file's bytes, and the code page that its table declares."""


@dataclass(frozen=True)
class _Word:
    line: int
    content: bytes

    def as_in(self, encoding: str) -> str:
        return repr(self.content.decode(encoding, "replace"))


def text_of(open_bytes: Opener, code_page: str | None) -> Text:
    """Raises unless every byte can be read."""
    unicode = Text(open_bytes, _form(open_bytes))
    if unicode.is_valid():
        return unicode
    if unicode.encoding != "utf-8":
        form = unicode.encoding.removesuffix("-sig").upper()
        raise DataError(f"it starts like {form}, but {_first_fault(unicode)} is not. It is damaged, or no text.")
    stray = _require_one_encoding(open_bytes, code_page or _USUAL_PAGES[0])
    if code_page is None:
        readings = {stray.as_in(page): page for page in reversed(_USUAL_PAGES)}
        listed = ", and ".join(f"{word} in {page}" for word, page in reversed(readings.items()))
        raise AmbiguityError(f"line {stray.line} is not UTF-8. It would read {listed}.", "encoding")
    declared = Text(open_bytes, code_page)
    if not declared.is_valid():
        raise AmbiguityError(
            f"{_first_fault(declared)} is not {code_page}, and line {stray.line} is not UTF-8.", "another encoding"
        )
    return declared


def _form(open_bytes: Opener) -> str:
    with open_bytes() as file:
        return unicode_form(file.read(4))


def _first_fault(text: Text) -> str:
    lines = enumerate(Text(text.open_bytes, text.encoding, "replace").lines(), 1)
    return next((f"line {number}" for number, line in lines if "\N{REPLACEMENT CHARACTER}" in line), "its end")


def _require_one_encoding(open_bytes: Opener, code_page: str) -> _Word:
    """Returns the first word that is not UTF-8. Where rows of both kinds were joined, either reading garbles some."""
    first: dict[bool, _Word] = {}
    surplus, has_telling_word = 0, False
    for number, line in enumerate(Text(open_bytes, "utf-8", "surrogateescape").lines(), 1):
        for found in () if line.isascii() else _WORD.finditer(line):
            is_utf8 = not _STRAY.search(found[0])
            if is_utf8 not in first:
                first[is_utf8] = _Word(number, found[0].encode(errors="surrogateescape"))
            surplus += 1 if is_utf8 else -1
            has_telling_word = has_telling_word or (is_utf8 and _is_no_accident(found[1], code_page))
    stray = first[False]
    if has_telling_word or surplus > 0:
        sound = first[True]
        raise DataError(
            f"line {stray.line} is not UTF-8, and would read {stray.as_in(code_page)} in {code_page}. But line "
            f"{sound.line} is UTF-8, and reads {sound.as_in('utf-8')}. "
            "Unless it was cut short, save all of it in one encoding."
        )
    return stray


def _is_no_accident(letters: str, code_page: str) -> bool:
    """Bytes of a code page can happen to be UTF-8, but hardly for Latin letters, or those that it has a byte for."""
    is_single_byte = len("\N{IDEOGRAPHIC SPACE}".encode(code_page, "ignore")) == 0
    return (is_single_byte and all("\xc0" <= each <= "\u017f" for each in letters)) or len(
        letters.encode(code_page, "ignore")
    ) == len(letters)
