"""`headwater check`: every mistake that can be found without data, a connection or a network."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from headwater.dbt import validation
from headwater.dbt.program import executable
from headwater.errors import DataError, Problem, ProjectError, UsageError, count, suggest
from headwater.ingest.fetching import Request
from headwater.ledger.opening import open_warehouse
from headwater.model_tests.cases import problems_in_tests
from headwater.project.declarations import seeds
from headwater.project.declarations.accepted import accepted_checksums
from headwater.project.declarations.airflow_settings import AIRFLOW_SETTINGS_FILE, load_airflow_settings
from headwater.project.files import find_files, linked_folders
from headwater.project.functions import import_function
from headwater.project.loading import Project, parse_settings
from headwater.project.models.model import Model
from headwater.project.settings import Profile
from headwater.project.sharing import sharing_problems
from headwater.project.units import DbtUnit, IngestionUnit, ServingUnit
from headwater.releases.plans import days
from headwater.serve.stores import open_analytics
from headwater.sql.dialects.translate import DIALECTS, to_sql, translate
from headwater.sql.query import Query, whole
from headwater.sql.types import Columns
from headwater.stores.folders import LocalFolder
from headwater.stores.profile import Services
from headwater.tables.binding import bind_project
from headwater.tables.checks import check_queries
from headwater.transform.increments.explanation import Explanation


@dataclass(frozen=True)
class Checked:
    project: Project
    problems: list[Problem]
    columns: dict[str, Columns]
    """Of each table that is not below a mistake."""


def check_project(project: Project, profile: Profile) -> Checked:
    sources = [problem for unit in project.sources for problem in _source_problems(project, profile, unit)]
    columns, unbound = bind_project(project)
    unmet = [
        problem
        for each in _explanations(project, columns)
        for problem, is_total in each.unmet_requirements()
        if is_total
    ]
    shared = sharing_problems(project.root, project.settings, parse_settings(project.root).origin)
    settings = [*shared, *_pool_problems(project), *_accepted_problems(project)]
    return Checked(
        project,
        [
            *project.problems,
            *sources,
            *unbound,
            *unmet,
            *problems_in_tests(project, columns),
            *settings,
        ],
        columns,
    )


def advice(checked: Checked) -> list[str]:
    """Says what is built in the embedded engine or in larger parts than it requires, and which files lie unread."""
    project, columns = checked.project, checked.columns
    embedded = [line for model in _bound_models(project, columns) for line in _embedded_parts(project, model, columns)]
    unmet = [str(problem) for each in _explanations(project, columns) for problem, _ in each.unmet_requirements()]
    links = (
        each for name in ("sources", "sql", "publications") for each in linked_folders(project.root, f"include/{name}")
    )
    unread = [
        f"{each} is a link to a folder, so its files are not read. Put the folder itself there." for each in links
    ]
    return [*embedded, *unmet, *unread, *_undeclared_seeds(project)]


def _undeclared_seeds(project: Project) -> list[str]:
    if any(each.source.folder == "seeds" for each in project.sources):  # include/seeds is that source's inbox
        return []
    declared = {f"{seeds.PATH}/{table.file}" for unit in project.sources for table in unit.source.tables.values()}
    files = find_files(project.root, seeds.PATH, (".csv",))
    return [f"No source loads {path}. To write one: headwater add {path}" for path in files if path not in declared]


def parse_dbt_projects(project: Project, profile: str) -> tuple[list[Problem], list[str]]:
    """Returns the mistakes that dbt finds, and a remark for each project that it is not installed for."""
    problems: list[Problem] = []
    remarks = []
    for unit in (each for each in project.units.values() if isinstance(each, DbtUnit)):
        try:
            executable(project.root, unit)
        except ProjectError as error:
            remarks.append(f"{unit.dbt.project} was not parsed, so a mistake in it would pass: {error}")
        else:
            problems += validation.problems_of(project, unit, profile)
    return problems, remarks


def _explanations(project: Project, columns: Mapping[str, Columns]) -> Iterator[Explanation]:
    return (_explanation(project, each, columns) for each in _bound_models(project, columns) if each.header.incremental)


def _explanation(project: Project, model: Model, columns: Mapping[str, Columns]) -> Explanation:
    keys = {name: project.key_of(name) for name in model.reads}
    return Explanation(model.on(days.today(project)), columns[model.table], columns, keys)


def how_it_is_built(checked: Checked, table: str) -> list[str]:
    return _explanation(checked.project, _model_named(checked, table), checked.columns).lines()


def _model_named(checked: Checked, table: str) -> Model:
    models = {model.table: model for model in checked.project.models}
    if table not in models:
        raise UsageError(f"unknown model '{table}'.{suggest(table, models)}")
    return models[table]


def _bound_models(project: Project, columns: Mapping[str, Columns]) -> Iterator[Model]:
    for model in project.models:
        if project.builds(model) and {model.table, *model.reads} <= columns.keys():
            yield model


def in_each_dialect(checked: Checked, table: str) -> dict[str, str]:
    """Returns the model's SELECT as each engine that could build it is sent it."""
    model = _model_named(checked, table)
    if model.is_python:
        return {}
    query = next(_queries(checked.project, model, checked.columns))
    translated = {each: _in_dialect(query, DIALECTS[each]) for each in DIALECTS if each != "duckdb"}
    return {"duckdb": query.as_written(), **translated}


def _in_dialect(query: Query, dialect: str) -> str:
    try:
        return to_sql(translate(query, dialect), dialect, pretty=True)
    except ProjectError as error:
        return "\n".join(f"-- not sent there: {each}" for each in error.problems)


def reach_analytics(services: Services) -> str:
    """Raises if the profile's login cannot read its analytics engine or, if it has none, its BigQuery warehouse."""
    if not services.profile.analytics:
        if not services.profile.gold_in_bigquery:
            raise UsageError("a dry run needs a profile with an analytics engine, or with BigQuery as its warehouse.")
        with (engine := open_warehouse(services).engine).transaction() as db:
            return f"{engine.location} can be reached, and has {count(len(db.tables_in('gold')), 'table', 'tables')}."
    analytics = open_analytics(services, task="dry_run")
    return f"{analytics.location} can be reached, and has {count(len(analytics.versions()), 'table', 'tables')}."


def _queries(project: Project, model: Model, columns: Mapping[str, Columns]) -> Iterator[Query]:
    """Yields its SELECT, and then its checks."""
    model = model.on(days.today(project))
    inputs = {name: whole(name, columns[name]) for name in model.reads}
    yield Query(model.query, inputs, model.origin.path)
    yield from (
        query for _, query in check_queries(model.table_checks, whole(model.table, columns[model.table]), inputs)
    )


def _engines(project: Project) -> dict[str, str]:
    """Returns the warehouses' engines other than DuckDB, each with the profiles that use it, spelled out."""
    profiles: defaultdict[str, list[str]] = defaultdict(list)
    for name, profile in project.settings.profiles.items():
        profiles[profile.warehouse.engine].append(f"'{name}'")
    profiles.pop("duckdb", None)
    return {engine: f"profile{'s' * bool(names[1:])} {' and '.join(names)}" for engine, names in profiles.items()}


def _refusals(queries: Iterable[Query], engine: str) -> list[Problem]:
    problems: list[Problem] = []
    for query in queries:
        try:
            translate(query, DIALECTS[engine])
        except ProjectError as error:
            problems += error.problems
    return list(dict.fromkeys(problems))


def _embedded_parts(project: Project, model: Model, columns: Mapping[str, Columns]) -> Iterator[str]:
    for engine, profiles in _engines(project).items():
        select, *checks = _queries(project, model, columns)
        where = f"in the embedded engine, and not on {engine}, in the {profiles}"
        if not model.is_python and (reasons := _refusals([select], engine)):
            yield f"{model.table} is built {where}: {reasons[0]}"
        elif reasons := _refusals(checks, engine):
            yield f"A check of {model.table} runs {where}: {reasons[0]}"


def _source_problems(project: Project, profile: Profile, unit: IngestionUnit) -> list[Problem]:
    source, path = unit.source, profile.folders.get(unit.source.folder, "")
    problems: list[Problem] = []
    for location, reference in source.functions().items():
        try:
            function = import_function(project.root, reference)
            if location == ("check",) and not path.startswith("gs://"):
                function(Request(source, LocalFolder(project.root / path), path))
        except ProjectError as error:
            problems.extend(error.problems)
        except UsageError as error:
            problems.append(unit.origin.problem(location, str(error)))
    for name, table in source.tables.items():
        if table.deleted_when:
            from headwater.ingest.values.change_marks import require_usable_condition

            try:
                require_usable_condition(table)
            except DataError as error:
                problems.append(unit.origin.problem(("tables", name, "deleted_when"), str(error)))
    return problems


def _pool_problems(project: Project) -> list[Problem]:
    try:
        declared = {pool.pool_name for pool in load_airflow_settings(project.root).pools or ()}
    except ProjectError as error:
        return list(error.problems)
    why = "a task whose pool is missing never starts."
    declared.add("default_pool")
    own = [unit for unit in project.sources if unit.source.airflow.pool]
    usual = {unit.pool for unit in project.units.values() if unit not in own}
    return (
        [Problem(AIRFLOW_SETTINGS_FILE, None, f"add the pool {pool}: {why}") for pool in sorted(usual - declared)]
        + [
            unit.origin.problem(("airflow", "pool"), f"{AIRFLOW_SETTINGS_FILE} has no pool '{unit.pool}', and {why}")
            for unit in own
            if unit.pool not in declared
        ]
        + [
            unit.origin.problem((*name.split("."), "arguments", "pool"), f"{AIRFLOW_SETTINGS_FILE} lacks it, and {why}")
            for unit in project.units.values()
            if isinstance(unit, IngestionUnit | ServingUnit)
            for name, task in unit.own_tasks.items()
            if "pool" in task.arguments and str(task.arguments["pool"]) not in declared
        ]
    )


def _accepted_problems(project: Project) -> tuple[Problem, ...]:
    try:
        accepted_checksums(project.root)
    except ProjectError as error:
        return error.problems
    return ()
