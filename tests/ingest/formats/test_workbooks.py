import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt

from headwater.errors import AmbiguityError, DataError
from tests.ingest.values.tables import rows

TEXT, NUMBER = "id:integer v:text", "id:integer v:double"


def xlsx(*cells, merged=(), formats=(), **sheets):
    book = openpyxl.Workbook()
    for name, lines in ({"Sheet": cells} | sheets).items():
        sheet = book.active if name == "Sheet" else book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    for each in merged:
        book.active.merge_cells(each)
    for cell, code in dict(formats).items():
        book.active[cell].number_format = code
    book.save(content := io.BytesIO())
    return content.getvalue()


def read(content, columns=TEXT, **settings):
    return rows(content, columns, "a.xlsx", **settings)


@pytest.mark.parametrize("columns", [TEXT, NUMBER])
@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#REF!"])
def test_an_error_rejects_its_row_if_its_column_is_declared(columns, error):
    content = xlsx(["id", "v", "other"], [1, error, 0], [2, 5, error])
    rejected, (number, _) = read(content, columns)
    assert (f"v is the error {error}" in rejected, number) == (True, 2)


def test_formulas_that_nothing_has_worked_out_get_the_file_refused():
    content = xlsx(["id", "v", "other"], [1, "=A2*10", "=A2"])
    with pytest.raises(DataError, match="formulas have no saved values, such as that of v in row 2"):
        read(content, NUMBER)
    assert read(content, "id:integer") == [(1,)]


def written_by_xlsxwriter(*results):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "v"])
        for row, result in enumerate(results, 1):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}*10-10", None, result)
    return content.getvalue()


def test_so_do_the_zeros_that_stand_in_for_results():
    with pytest.raises(DataError, match="formulas have no saved values"):
        read(written_by_xlsxwriter(0, 0), NUMBER)
    assert read(written_by_xlsxwriter(0, 10), NUMBER) == [(1, 0), (2, 10)]


def test_a_merged_cell_is_in_each_of_its_rows_but_a_merged_title_or_header_in_none():
    lines = [["Report"], ["id", "v"], [], [1, "North"], [2], [3], [4]]
    content = xlsx(*lines, merged=["A1:B1", "A2:A3", "B2:B3", "B4:B6"])
    assert read(content) == [(1, "North"), (2, "North"), (3, "North"), (4, None)]


def test_a_merged_amount_may_be_each_rows_or_theirs_together():
    content = xlsx(["id", "v"], [1, 30], [2], merged=["B2:B3"])
    assert "set merged_numbers" in read(content, NUMBER)[1]
    assert [read(content, NUMBER, merged_numbers=each)[1] for each in ("each_row", "first_row")] == [(2, 30), (2, None)]


def test_a_cell_that_is_merged_across_columns_rejects_its_row():
    content = xlsx(["id", "v", "w"], [1, "both"], merged=["B2:C2"])
    assert read(content, f"{TEXT} w:text") == ["w is merged with another column"]


def test_text_keeps_the_zeros_that_the_sheet_shows():
    formats = {"A2": "000", "B2": "00000", "B3": r"00000\-0000", "B4": "0.00"}
    content = xlsx(["id", "v"], [1, 2134], [2, 21340001], [3, 7203], formats=formats)
    assert read(content) == [(1, "02134"), (2, "02134-0001"), (3, "7203")]
    assert read(content, NUMBER)[1] == (2, 21340001)


def test_an_xls_file_shows_its_zeros_merges_and_errors_too():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    for row, value in enumerate(["id", 1, 2, 3]):
        sheet.write(row, 0, value)
    sheet.write(0, 1, "v")
    sheet.write_merge(1, 2, 1, 1, 2134, xlwt.easyxf(num_format_str="00000"))
    sheet.row(3).set_cell_error(1, "#REF!")
    book.save(content := io.BytesIO())
    assert rows(content.getvalue(), TEXT, "a.xls") == [(1, "02134"), (2, "02134"), "v is the error #REF!"]


def test_so_does_an_ods_file():
    def cell(shown, attributes='office:value-type="string"'):
        return f"<table:table-cell {attributes}><text:p>{shown}</text:p></table:table-cell>"

    def number(value, shown=None, more=""):
        return cell(shown or value, f'office:value-type="float" office:value="{value}" {more}')

    lines = [
        cell("id") + cell("v"),
        number(1) + number(2134, "02134", 'table:number-rows-spanned="2"'),
        number(2) + "<table:covered-table-cell/>",
        number(3) + cell("#REF!", 'office:value-type="string" office:string-value="" calcext:value-type="error"'),
    ]
    spaces = [
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table", "text")
    ]
    table = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    sheet = f'<table:table table:name="S">{table}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        root = "office:document-content"
        book.writestr("content.xml", f'<{root} {" ".join(spaces)} xmlns:calcext="calcext">{body}</{root}>')
    assert rows(content.getvalue(), TEXT, "a.ods") == [(1, "02134"), (2, "02134"), "v is the error #REF!"]


def test_notes_and_lookups_are_passed_over():
    notes, regions = [["Made by the office"]], [["id", "region"], [1, "North"]]
    assert read(xlsx(*notes, Regions=regions, Data=[["id", "v"], [1, 10]]), NUMBER) == [(1, 10)]
    assert read(xlsx(["item", "n"], ["pen", 2], Notes=notes), "item:text n:integer") == [("pen", 2)]


def test_of_several_sheets_with_rows_the_table_must_name_one():
    content = xlsx(["id", "v", "w"], [1, "January", "x"], February=[["id", "v"], [2, "February"]])
    with pytest.raises(AmbiguityError, match="the sheets Sheet, February all hold such rows") as raised:
        read(content, f"{TEXT} w:text")
    assert raised.value.setting == "sheet"
    assert read(content, sheet="february") == [(2, "February")]
    with pytest.raises(DataError, match="no sheet 'March', only Sheet, February"):
        read(content, sheet="March")


@pytest.mark.parametrize("settings", [{}, {"decimal_mark": "comma"}])
def test_a_stored_number_is_never_taken_for_thousands(settings):
    cells = [[1, 1.234], [2, 2.125], [3, "1.200,50"]]
    expected = [(1, 1.234), (2, 2.125), (3, 1200.5)]
    assert read(xlsx(["id", "v"], *cells), NUMBER, **settings) == expected
    as_json = json.dumps([{"id": number, "v": value} for number, value in cells])
    assert rows(as_json, NUMBER, "a.json", **settings) == expected
    as_parquet = pd.DataFrame(cells[:2], columns=["id", "v"]).to_parquet()
    assert rows(as_parquet, NUMBER, "a.parquet", **settings) == expected[:2]


def test_a_hidden_sheet_is_not_read_in_place_of_the_one_that_shows():
    book = openpyxl.load_workbook(io.BytesIO(xlsx(["id", "value"], [2, "new"], Old=[["id", "v"], [1, "old"]])))
    book["Old"].sheet_state = "hidden"
    book.save(content := io.BytesIO())
    with pytest.raises(AmbiguityError, match="only the hidden sheet Old"):
        read(content.getvalue())


def test_an_xls_file_shows_formulas_that_nothing_has_worked_out_too():
    book = xlwt.Workbook()
    book.add_sheet("Notes").write(0, 0, "Read me")
    sheet = book.add_sheet("Data")
    for row, cells in enumerate([("id", "v"), (1, xlwt.Formula("A2*10"))]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(content := io.BytesIO())
    with pytest.raises(DataError, match="formulas have no saved values, such as that of v in row 2"):
        rows(content.getvalue(), NUMBER, "a.xls")
    assert rows(content.getvalue(), "id:integer", "a.xls") == [(1,)]
