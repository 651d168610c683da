import shutil
from pathlib import Path

import pytest

from tests.orchestration.scheduled import NEVER, Scheduled
from tests.standins.servers import unavailable

DBT = Path(__file__).parents[2] / ".venv-dbt/bin/dbt"
UNIT = """
    project: include/dbt/shop
    executable: ${DBT}
    outputs:
      items: {key: [item], columns: {item: text, shop: text, price: double}}
      shops:
        model: shop_totals
        key: [shop]
        columns: {shop: text, item_count: integer, total: double, is_held: boolean}
      prices_seen: {key: [price], columns: {price: double}}
"""


@pytest.fixture
def declared(tmp_path):
    """The shop, with dbt in the place of its gold models."""
    shop = Scheduled(tmp_path).become_shop()
    shop.remove("include/sql/shop/gold")
    shutil.copytree(Path(__file__).with_name("shop"), tmp_path / "include/dbt/shop")
    shop.write("include/dbt/shop.yaml", UNIT)
    for path, cron in (
        ("include/sources/shop.yaml", "0 * * * *"),
        ("headwater.yaml", "0 * * * *"),
        ("headwater.yaml", "*/15 * * * *"),
    ):
        shop.edit(path, cron, NEVER)
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    return shop


@pytest.fixture
def with_dbt(declared, monkeypatch):
    if not DBT.exists():
        unavailable("no dbt: make .venv-dbt/installed")
    monkeypatch.setenv("DBT", str(DBT))
    return declared
