"""Silver and gold as a dbt project whose large tables are incremental, as a careful team would write them.

Each builds its last week again, from only the input rows that this needs, and tests only that week.
"""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from sqlglot import exp

from benchmarks import baselines
from benchmarks.timing import timed
from headwater.engines.duckdb.engine import connect
from headwater.engines.interface import quote
from headwater.project.loading import Project
from headwater.project.models.incremental import Incremental, whole_days
from headwater.project.models.model import Model
from headwater.project.spec import read_yaml
from headwater.sql.queries import DIALECT, redirect, tables_read
from headwater.sql.query import whole
from headwater.sql.types import Columns
from headwater.tables.binding import bind_project
from headwater.tables.checks import check_queries

_ROWS_READ = read_yaml(Path(__file__).with_suffix(".yaml").read_text("utf-8"), "incremental_dbt.yaml")[0]
_LARGE_ROWS = 100_000
_SINCE = "{{ since() }}"
_MACRO = """
{% macro since() -%}
  {%- if execute -%}
    date '{{ run_query("select max(date) - 7 from bronze.file_prices").columns[0][0] }}'
  {%- endif -%}
{%- endmacro %}
"""
_CONFIG = """{{{{ config(
    materialized='incremental',
    incremental_strategy='append',
    pre_hook="{{% if is_incremental() %}} delete from {{{{ this }}}} where {date} >= {since} {{% endif %}}"
) }}}}
"""


class IncrementalDbt:
    def __init__(self, project: Project, dbt: Path) -> None:
        """Builds all the history that the project's warehouse has."""
        self._project, self._dbt = project, dbt
        self._folder, self._database = project.root / "incremental_dbt", project.root / "incremental.duckdb"
        self._columns = bind_project(project)[0]
        baselines.copy_bronze(project, self._database)
        files = baselines.dbt_files(project, self._database) | {"macros/since.sql": _MACRO}
        for model in self._large_models():
            files |= _incremental_files(model, self._columns[model.table])
        baselines.write_files(self._folder, files)
        timed(self._folder, dbt, "build")

    def _large_models(self) -> list[Model]:
        with connect(str(self._project.root / "data/warehouse.duckdb"), read_only=True) as db:
            rows = dict(db.sql("select table_name, max(row_count) from ledger.tables group by 1").fetchall())
        by_date = (each for each in baselines.models_of(self._project) if _spec_by_date(each))
        return [each for each in by_date if sum(rows.get(name, 0) for name in each.reads) > _LARGE_ROWS]

    def build_day(self) -> float:
        """Seconds, for only the models that new prices and rates can reach."""
        baselines.copy_bronze(self._project, self._database)
        reached = ("source:bronze.file_prices+", "source:bronze.file_fx+")
        return timed(self._folder, self._dbt, "build", "--select", *reached).seconds

    def tables_that_differ(self) -> list[str]:
        """From Headwater's, by more than a sum's last digits."""
        with connect(str(self._project.root / "data/warehouse.duckdb"), read_only=True) as db:
            db.execute(f"attach '{self._database}' as dbt (read_only)")
            models = baselines.models_of(self._project)
            return [each.table for each in models if db.sql(_a_difference(each, self._columns)).fetchall()]


def _spec_by_date(model: Model) -> Incremental | None:
    return Incremental(**_ROWS_READ[model.table]) if model.table in _ROWS_READ else None


def _incremental_files(model: Model, columns: Columns) -> dict[str, str]:
    spec, name = _spec_by_date(model), model.table.replace(".", "_")
    assert spec is not None
    inputs = {table: exp.var(_rows_needed(spec, table)) for table in tables_read(model.query)}
    week = f"select * from ({redirect(model.query, inputs).sql(DIALECT, comments=False)}) where {spec.date} >= {_SINCE}"
    either = f"{{% if is_incremental() %}} {week} {{% else %}} {baselines.with_refs(model.query)} {{% endif %}}"
    files = {f"models/{name}.sql": _CONFIG.format(date=spec.date, since=_SINCE) + either}
    own_week = {model.table: exp.var(f"select * from {baselines.ref(model.table)} where {spec.date} >= {_SINCE}")}
    for at, (check, query) in enumerate(check_queries(model.table_checks, whole(model.table, columns), {})):
        if check.is_local or check.name == "weights sum to 1":
            files[f"tests/{name}_{at}.sql"] = baselines.with_refs(redirect(query.tree, own_week))
    return files


def _rows_needed(spec: Incremental, table: str) -> str:
    rows, end = f"select * from {baselines.ref(table)}", spec.end_of(table)
    match spec.reach(table) if end else None:
        case timedelta() as length:
            return f"{rows} where {end} >= {_SINCE} - {whole_days(length)} or {end} is null"
        case (other, column):
            first = f"select min({column}) from {baselines.ref(other)} where {spec.date} >= {_SINCE}"
            return f"{rows} where {end} >= ({first})"
    return rows


def _a_difference(model: Model, columns: Mapping[str, Columns]) -> str:
    def differs(name: str, kind: str) -> str:
        is_far = (
            f"coalesce(abs(a.{name} - b.{name}) > 1e-9 * (1 + abs(a.{name})), true)" if kind == "double" else "true"
        )
        return f"(a.{name} is distinct from b.{name} and {is_far})"

    same_key = " and ".join(f"a.{quote(name)} = b.{quote(name)}" for name in model.header.key)
    any_differs = " or ".join(differs(quote(name), kind) for name, kind in columns[model.table].items())
    theirs = f"dbt.main.{model.table.replace('.', '_')}"
    return f"select 1 from {model.table} as a full join {theirs} as b on {same_key} where {any_differs} limit 1"
