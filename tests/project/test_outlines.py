from pathlib import Path

import pytest

from headwater.errors import ProjectError
from headwater.project.models import model
from headwater.project.models.model import parse_model
from headwater.sql.parsing import parse_select
from headwater.sql.queries import tables_read

PATH = "include/sql/shop/silver/items.sql"
SQL = "/* key: [item] */ select item from bronze.items"


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "headwater"


def test_a_model_that_was_read_before_is_not_parsed_again(monkeypatch):
    first = parse_model(PATH, SQL)
    monkeypatch.setattr(model, "parse_select", lambda *_: pytest.fail("it was parsed again"))
    again = parse_model(PATH, SQL)
    assert (again.reads, again.code_hash) == ({"bronze.items": 1}, first.code_hash)
    assert again.query.sql(comments=False) == "SELECT item FROM bronze.items"


def test_each_shipped_model_comes_back_as_it_was_parsed():
    for file in (Path(__file__).parents[2] / "include/sql").rglob("*.sql"):
        path, text = "/".join(file.parts[-5:]), file.read_text()
        parsed, remembered = parse_select(text, path), parse_model(path, text).query
        assert (remembered.sql("duckdb"), tables_read(remembered)) == (parsed.sql("duckdb"), tables_read(parsed))


def test_an_edit_a_move_and_a_mistake_are_each_seen():
    first = parse_model(PATH, SQL)
    assert parse_model(PATH, f"{SQL} where item > 'a'").code_hash != first.code_hash
    reads_silver = SQL.replace("bronze", "silver")
    parse_model(PATH.replace("silver", "gold"), reads_silver)
    for _ in range(2):
        with pytest.raises(ProjectError, match="cannot read itself"):
            parse_model(PATH, reads_silver)


def test_a_damaged_entry_and_a_folder_that_cannot_be_made_change_nothing(cache_folder, monkeypatch):
    right = parse_model(PATH, SQL).outline
    [entry] = cache_folder.iterdir()
    entry.write_text('{"reads": ')
    assert parse_model(PATH, SQL).outline == right
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    assert parse_model(PATH, SQL).outline == right


def test_sql_that_sqlglot_reads_and_cannot_write_is_that_models_mistake():
    with pytest.raises(ProjectError, match=r"items\.sql: the SQL cannot be translated"):
        parse_model(PATH, SQL.replace("select item", "select item -> '$..name' as item"))
