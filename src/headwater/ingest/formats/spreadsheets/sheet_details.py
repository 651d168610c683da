"""What calamine does not tell of a sheet: numbers shown with leading zeros, and formulas that were never worked out."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from headwater.errors import DataError
from headwater.ingest.formats.spreadsheets.xls_formulas import uncalculated_cells

Cell = tuple[int, int]
"""Its row and its column, from 0."""
Range = tuple[Cell, Cell]

_PADDING_FORMAT = re.compile(r'(?:[0 ()+/-]|\\.|"[^"]*")+')
_PARTS = re.compile(r'\\(.)|"([^"]*)"|(.)')


@dataclass
class Details:
    shown: dict[Cell, str] = field(default_factory=dict)
    uncalculated: set[Cell] = field(default_factory=set)
    errors: dict[Cell, str] = field(default_factory=dict)
    merged: list[Range] = field(default_factory=list)
    """These two only where calamine does not give them."""


def details_of(file: Path, sheet: str) -> Details:
    if not zipfile.is_zipfile(file):
        return _of_xls(file, sheet)
    with zipfile.ZipFile(file) as book:
        if "content.xml" in book.namelist():
            return _of_ods(book, sheet)
        return _of_xlsx(book, sheet) if "xl/workbook.xml" in book.namelist() else Details()


def padded(number: float, number_format: str) -> str | None:
    r"""Spells a whole number as a format of zeros shows it.

    >>> padded(2134, "00000"), padded(21340001, r"00000\-0000"), padded(1234567, "000"), padded(2134, "0.00")
    ('02134', '02134-0001', '1234567', None)
    """
    if not _pads(number_format) or number < 0 or not float(number).is_integer():
        return None
    parts = _PARTS.findall(_for_positive(number_format))
    places = sum(plain == "0" for _, _, plain in parts)
    digits = f"{int(number):0{places}}"
    filling = iter([digits[: len(digits) - places + 1], *digits[len(digits) - places + 1 :]])
    return "".join(next(filling) if part[2] == "0" else "".join(part) for part in parts)


def _for_positive(number_format: str) -> str:
    """Returns the format of a positive number, without a locale or a colour in front."""
    return re.sub(r"^(\[[^]]*])+", "", number_format.partition(";")[0])


def _pads(number_format: str) -> bool:
    positive = _for_positive(number_format)
    places = sum(plain == "0" for _, _, plain in _PARTS.findall(positive))
    return bool(_PADDING_FORMAT.fullmatch(positive)) and places > 1


def _of_xls(file: Path, name: str) -> Details:
    import xlrd
    from xlrd.biffh import XLRDError
    from xlrd.compdoc import CompDocError

    try:
        book = xlrd.open_workbook(
            str(file), logfile=io.StringIO(), formatting_info=True, ignore_workbook_corruption=True, on_demand=True
        )
    except (XLRDError, CompDocError) as error:
        raise DataError(f"its number formats cannot be read: {error}. Save it as .xlsx.") from None
    with book:
        details = Details(uncalculated=uncalculated_cells(book.mem or b"", book.base, book.sheet_names().index(name)))
        formats = [book.format_map[style.format_key].format_str for style in book.xf_list]
        if not any(map(_pads, formats)):
            return details
        for row, cells in enumerate(book.sheet_by_name(name).get_rows()):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_NUMBER and (
                    shown := padded(float(cell.value), formats[cell.xf_index or 0])
                ):
                    details.shown[row, column] = shown
    return details


def _of_xlsx(book: zipfile.ZipFile, name: str) -> Details:
    workbook, formats = ElementTree.parse(book.open("xl/workbook.xml")), _padding_formats(book)
    # A program that cannot calculate leaves no value or a zero, and asks Excel to do it. Excel removes the request.
    settings = workbook.find("{*}calcPr")
    is_uncalculated = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    [sheet] = [each for each in workbook.findall("{*}sheets/{*}sheet") if each.get("name") == name]
    links = ElementTree.parse(book.open("xl/_rels/workbook.xml.rels")).getroot()
    [target] = [each.attrib["Target"] for each in links if each.get("Id") == _attribute(sheet, "id")]

    details, has_results = Details(), False
    zeros: set[Cell] = set()
    for place, cell in _xlsx_cells(book, target[1:] if target.startswith("/") else f"xl/{target}"):
        value, kind = cell.findtext("{*}v"), cell.get("t", "n")
        if len(cell) and cell[0].tag.endswith("}f"):
            if value is None or (not value and kind != "str"):
                details.uncalculated.add(place)
            elif value == "0":
                zeros.add(place)
            else:
                has_results = True
        if (
            value
            and kind == "n"
            and cell.get("s") in formats
            and (shown := padded(float(value), formats[cell.attrib["s"]]))
        ):
            details.shown[place] = shown
    if is_uncalculated and not has_results:
        details.uncalculated |= zeros
    return details


def _padding_formats(book: zipfile.ZipFile) -> dict[str, str]:
    """Returns each format that pads with zeros, by the number of the style that has it."""
    if "xl/styles.xml" not in book.namelist():
        return {}
    styles = ElementTree.parse(book.open("xl/styles.xml"))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.findall("{*}numFmts/{*}numFmt")}
    used = (codes.get(each.get("numFmtId"), "") for each in styles.findall("{*}cellXfs/{*}xf"))
    return {str(number): code for number, code in enumerate(used) if _pads(code)}


def _xlsx_cells(book: zipfile.ZipFile, path: str) -> Iterator[tuple[Cell, Element]]:
    """A row or a cell need not give its place."""
    row = -1
    for _, element in ElementTree.iterparse(book.open(path)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                column = _column_number(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                yield (row, column), cell
            element.clear()


def _column_number(reference: str) -> int:
    """
    >>> _column_number("A1"), _column_number("AB12")
    (0, 27)
    """
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _of_ods(book: zipfile.ZipFile, name: str) -> Details:
    details = Details()
    for place, cell in _ods_cells(book, name):
        shown, (row, column) = "".join(text for each in cell.findall("{*}p") for text in each.itertext()), place
        kinds = [value for key, value in cell.attrib.items() if key.endswith("}value-type")]
        if "error" in kinds:
            details.errors[place] = shown
        elif _attribute(cell, "formula") and not (kinds or len(cell)):
            details.uncalculated.add(place)
        elif "float" in kinds and re.fullmatch(r"0\d[\d -]*", shown):
            details.shown[place] = shown
        rows, columns = (int(_attribute(cell, f"number-{each}-spanned") or 1) for each in ("rows", "columns"))
        if rows * columns > 1:
            details.merged.append((place, (row + rows - 1, column + columns - 1)))
    return details


def _ods_cells(book: zipfile.ZipFile, name: str) -> Iterator[tuple[Cell, Element]]:
    """Yields the cells that are not empty. Equal neighbours are stored once."""
    sheet, row = None, 0
    for event, element in ElementTree.iterparse(book.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag.endswith("}table"):
            sheet, row = _attribute(element, "name"), 0
        elif event == "end" and element.tag.endswith("}table-row"):
            rows, column = int(_attribute(element, "number-rows-repeated") or 1), 0
            for cell in element if sheet == name else ():
                columns = int(_attribute(cell, "number-columns-repeated") or 1)
                if len(cell) or _attribute(cell, "formula"):
                    yield from (((row + down, column + on), cell) for down in range(rows) for on in range(columns))
                column += columns
            row += rows
            element.clear()


def _attribute(element: Element, name: str) -> str | None:
    """Finds the attribute in any namespace."""
    return next((value for key, value in element.attrib.items() if key.endswith(f"}}{name}")), None)
