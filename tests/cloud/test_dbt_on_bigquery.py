"""dbt's own BigQuery adapter, against the stand-in. `make test-bigquery` installs it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from headwater.errors import ProjectError
from tests.backends import WAREHOUSES
from tests.dbt.conftest import UNIT
from tests.workspace import GOLD, GOOD

pytestmark = [pytest.mark.cloud, pytest.mark.skipif("bigquery" not in WAREHOUSES, reason="run `make test-bigquery`")]
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("engine", ["bigquery"])
def test_dbt_reads_the_views_and_its_outputs_are_released_without_leaving_bigquery(shop, monkeypatch):
    monkeypatch.setenv("DBT", str(ROOT / ".venv-dbt-bigquery/bin/dbt"))
    shop.remove("include/sql/shop/gold")
    shutil.copytree(ROOT / "tests/dbt/shop", shop.root / "include/dbt/shop")
    shop.write("include/dbt/shop.yaml", UNIT)
    prefix = shop.services.profile.schema_prefix
    target = {"type": "bigquery", "method": "oauth-secrets", "token": "none", "project": "test"}
    target |= {"dataset": f"{prefix}dbt", "api_endpoint": os.environ["BIGQUERY_EMULATOR_HOST"]}
    shop.write("include/dbt/shop/profiles.yml", json.dumps({"shop": {"outputs": {"local": target}}}))
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    assert "dbt passed 3 tests" in shop.run()[GOLD, "dbt_build"].message
    assert shop.served_shops() == GOOD

    shop.edit("include/dbt/shop/models/properties.yml", "{{ env_var('HEADWATER_SCHEMA_PREFIX', '') }}", prefix)
    with pytest.raises(
        ProjectError, match=r"dbt reads silver.items, but a change there would not start its DAG.*Write its schema as"
    ):
        shop.run(GOLD)
