"""The project's silver and gold without Headwater: as bare CREATE TABLE AS, and as a dbt project."""

import json
import time
from pathlib import Path

from sqlglot import exp

from headwater.engines.duckdb.engine import connect
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.units import TransformUnit
from headwater.sql.queries import DIALECT
from headwater.sql.query import nothing, whole
from headwater.tables.binding import bind_project
from headwater.tables.checks import check_queries


def models_of(project: Project) -> list[Model]:
    return [each for unit in project.units.values() if isinstance(unit, TransformUnit) for each in unit.models.values()]


def copy_bronze(project: Project, database: Path) -> None:
    """Into plain tables."""
    with connect(str(project.root / "data/warehouse.duckdb")) as db:
        db.execute(f"attach '{database}' as plain; create schema if not exists plain.bronze")
        views = {name for (name,) in db.sql("select schema_name || '.' || view_name from duckdb_views()").fetchall()}
        for name, columns in project.declared.items():
            rows = whole(name, columns) if name in views else nothing(columns)
            db.execute(f"create or replace table plain.{name} as {rows.select}")


def create_tables(project: Project, database: Path) -> float:
    """Seconds, in one connection with no memory limit."""
    started = time.perf_counter()
    with connect(str(database), preserve_insertion_order="false") as db:
        db.execute("create schema silver; create schema gold")
        for model in models_of(project):
            db.execute(f"create table {model.table} as {model.text}")
    return time.perf_counter() - started


def dbt_files(project: Project, database: Path) -> dict[str, str]:
    """Each model is a table, and each of its checks a test."""
    output = {"type": "duckdb", "path": str(database), "threads": 2, "settings": {"preserve_insertion_order": False}}
    bronze = [{"name": name.partition(".")[2]} for name in project.declared]
    files = {
        "profiles.yml": json.dumps({"stoxx": {"target": "local", "outputs": {"local": output}}}),
        "dbt_project.yml": json.dumps({"name": "stoxx", "profile": "stoxx", "models": {"+materialized": "table"}}),
        "models/sources.yml": json.dumps({"sources": [{"name": "bronze", "tables": bronze}]}),
    }
    columns, _ = bind_project(project)
    for model in models_of(project):
        name = model.table.replace(".", "_")
        files[f"models/{name}.sql"] = with_refs(model.query)
        for at, (_, query) in enumerate(
            check_queries(model.table_checks, whole(model.table, columns[model.table]), {})
        ):
            files[f"tests/{name}_{at}.sql"] = with_refs(query.tree)
    return files


def write_files(folder: Path, files: dict[str, str]) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


def ref(table: str) -> str:
    layer, _, name = table.partition(".")
    return f"{{{{ source('bronze', '{name}') }}}}" if layer == "bronze" else f"{{{{ ref('{layer}_{name}') }}}}"


def with_refs(query: exp.Query) -> str:
    query = query.copy()
    for table in [each for each in query.find_all(exp.Table) if each.db]:
        named = ref(f"{table.db}.{table.name}")
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.set("this", exp.var(named))
        table.set("db", None)
    return query.sql(DIALECT, comments=False)
