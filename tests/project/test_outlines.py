import pytest

from headwater.errors import ProjectError
from headwater.project import models
from headwater.project.models import parse_model

PATH = "include/sql/shop/silver/items.sql"
SQL = "/* key: [item] */ select item from bronze.items"


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "headwater"


def test_a_model_that_was_read_before_is_not_parsed_until_its_query_is_needed(monkeypatch):
    first = parse_model(PATH, SQL)
    with monkeypatch.context() as patch:
        patch.setattr(models, "parse_select", lambda *_: pytest.fail("it was parsed again"))
        again = parse_model(PATH, SQL)
    assert (again.reads, again.code_hash, again.query) == ({"bronze.items": 1}, first.code_hash, first.query)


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
