"""A model's rows depend on the SQL that its engine is given. For any engine but DuckDB, that is a translation.

The fingerprint holds a hash of the translated SQL itself. So two machines with different versions of sqlglot or of
Headwater agree that a model is up to date, as long as they would send the same SQL.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from headwater.errors import ProjectError
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.outlines import remembered, version_of
from headwater.project.spec import digest
from headwater.project.units import ServingUnit, TransformUnit, Unit
from headwater.sql.dialects import translate
from headwater.sql.query import Query, whole
from headwater.sql.types import Columns
from headwater.stores.profile import Services
from headwater.tables.binding import columns_of
from headwater.tables.versions import TableState

_ANY_DAY = date(2000, 1, 1)
"""The release's own day has a place of its own in the fingerprint."""


@dataclass(frozen=True)
class _Translation:
    sql_hash: str = ""
    """Empty if DuckDB runs the SQL as it was written, which the model's code hash stands for."""
    columns: Columns | None = None
    """Those of the model's result. None if its SQL does not fit its inputs, which its own task will report."""


def of_model(project: Project, services: Services, model: Model, inputs: Mapping[str, TableState]) -> str:
    """Returns a hash of the SQL that the model's engine is given, or an empty text if that engine is DuckDB."""
    engine = services.profile.warehouse.engine
    return "" if engine == "duckdb" else _translated(model, engine, _columns(project, inputs)).sql_hash


def of_unit(project: Project, services: Services, unit: Unit, inputs: Mapping[str, TableState]) -> str:
    """Returns one hash for all the unit's models, or an empty text if none is translated."""
    models = list(unit.models.values()) if isinstance(unit, TransformUnit | ServingUnit) else []
    if not models or (engine := services.profile.warehouse.engine) == "duckdb":
        return ""
    columns, hashes = _columns(project, inputs), {}
    for model in models:
        found = _translated(model, engine, columns)
        hashes[model.table] = found.sql_hash
        if found.columns is not None:
            columns[model.table] = found.columns
    return digest(sorted(hashes.items()))


def _columns(project: Project, inputs: Mapping[str, TableState]) -> dict[str, Columns]:
    return project.declared | {name: state.columns for name, state in inputs.items()}


def _translated(model: Model, engine: str, columns: Mapping[str, Columns]) -> _Translation:
    inputs = {name: columns[name] for name in sorted(model.reads) if name in columns}

    def work_out() -> _Translation:
        try:
            own_columns = columns_of(model, inputs)
        except ProjectError:
            return _Translation()
        with suppress(ProjectError):  # the embedded engine runs what cannot be translated
            if not model.is_python:
                dialect = translate.DIALECTS[engine]
                query = Query(model.on(_ANY_DAY).query, {name: whole(name, each) for name, each in inputs.items()})
                return _Translation(digest(translate.to_sql(translate.translate(query, dialect), dialect)), own_columns)
        return _Translation(columns=own_columns)

    translator = version_of(Path(translate.__file__).parent)
    return remembered(_Translation, (model.table, model.code_hash, engine, inputs, translator), work_out)
