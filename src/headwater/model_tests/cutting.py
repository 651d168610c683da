"""`headwater test MODEL --from CONDITION`: a new test, from released rows and what the model now makes of them."""

from collections.abc import Mapping

from sqlglot import exp

from headwater.engines.embedded import columns_needed
from headwater.errors import DataError, ProjectError, UsageError
from headwater.files import write_whole
from headwater.model_tests.cases import Row, file_for, find_test_files
from headwater.model_tests.results import bind, rows_from
from headwater.model_tests.writing import format_test
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.origins import NO_ROWS, Origins
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.project.selection import find_model
from headwater.project.spec import read_yaml
from headwater.releases.plans import days
from headwater.running.ledger_access import open_to_read
from headwater.sql.parsing import parse_select
from headwater.sql.queries import DIALECT, conjuncts, tables_read
from headwater.sql.query import Query, Relation, whole
from headwater.sql.types import Columns
from headwater.stores.profile import Services

MAX_ROWS = 200
"""Of each table in a test. Nobody would read more."""


def cut_test(project: Project, services: Services, name: str, condition: str) -> str:
    """Adds it to the model's test file, and returns that."""
    model = find_model(project, name).on(days.today(project))
    columns = bind(project, [model])
    query = Query(model.query, {table: whole(table, columns[table]) for table in sorted(tables_read(model.query))})
    given = {
        table: _read(project, services, table, query.inputs[table], columns_needed(query, table), conditions)
        for table, conditions in _by_table(condition, {table: columns[table] for table in query.inputs}).items()
    }
    if not (expected := rows_from(project, model, columns, given)):
        raise UsageError(f"from the rows where {condition}, {model.table} has none, so there is nothing to test.")
    if len(expected) > MAX_ROWS:
        raise UsageError(f"from those rows, {model.table} has over {MAX_ROWS}. Narrow the condition.")

    path = next(
        (path for path, each in find_test_files(project)[0].items() if each.table == model.table), file_for(model)
    )
    text = read_text(project.root, path) if (project.root / path).exists() else _schema_line(path)
    title = f"where {' '.join(condition.split())}"
    if title in (read_yaml(text, path)[0] or {}):
        raise UsageError(f"{path} already has the test '{title}'. Rename or remove it first.")
    content = f"{text.rstrip()}\n\n{format_test(title, given, expected, model.day)}"
    read_yaml(content, path)  # a file in another style of YAML cannot be added to, and is left as it is
    write_whole(project.root / path, content.encode())
    return path


def _schema_line(path: str) -> str:
    return f"# yaml-language-server: $schema={'../' * path.count('/')}schemas/test.json"


def _by_table(condition: str, inputs: Mapping[str, Columns]) -> dict[str, list[exp.Expr]]:
    """Each part between `and` goes to the tables that have its columns, or to the one that it names."""
    try:
        where = parse_select(f"select 1 where {condition}", "--from").args.get("where")
    except ProjectError as error:
        raise UsageError(f"--from takes a condition, like \"city = 'Oslo'\": {error.problems[0].message}") from None
    if where is None or where.parent.sql() != f"SELECT 1 {where.sql()}":
        raise UsageError("--from takes a condition, like \"city = 'Oslo'\", and nothing after it.")
    found: dict[str, list[exp.Expr]] = {table: [] for table in inputs}
    for part in conjuncts(where):
        named = list(part.find_all(exp.Column))
        fitting = [table for table, columns in inputs.items() if all(_has(table, columns, each) for each in named)]
        if not fitting:
            raise UsageError(f"none of {', '.join(inputs)} has all the columns of `{part.sql(DIALECT)}`.")
        for table in fitting:
            found[table].append(
                part.transform(lambda node: exp.column(node.this) if isinstance(node, exp.Column) else node)
            )
    return found


def _has(table: str, columns: Columns, column: exp.Column) -> bool:
    qualifier = ".".join(filter(None, [column.db, column.table])).lower()
    return column.name.lower() in map(str.lower, columns) and qualifier in ("", table, table.partition(".")[2])


def _read(
    project: Project, services: Services, table: str, declared: Relation, needed: Columns, conditions: list[exp.Expr]
) -> list[Row]:
    listed = [exp.column(name, quoted=True) for name in needed]
    tree = exp.select(*listed).from_(exp.to_table(table, quoted=True)).where(*conditions)
    try:
        rows = _released_rows(project, services, table, tree, declared, needed)
    except DataError as error:
        raise UsageError(f"{table} cannot be read as it was released: {error}") from error
    if len(rows) > MAX_ROWS:
        raise UsageError(
            f"over {MAX_ROWS} rows of {table} would be in the test. Add a condition on one of its columns: "
            f"{', '.join(declared.columns)}."
        )
    in_order = sorted(rows, key=lambda row: [(value is None, value) for value in row.values()])
    return [{name: value for name, value in row.items() if value is not None} for row in in_order]


def _released_rows(
    project: Project, services: Services, table: str, tree: exp.Query, declared: Relation, needed: Columns
) -> list[Row]:
    def require_harmless(known: Origins) -> None:
        for name in filter(Mask(marks_of(project), known).hides, needed):
            raise UsageError(f"{table}.{name} is personal, and a test is kept in the project. Write it by hand.")

    if not (warehouse := open_to_read(services)):
        raise UsageError("nothing has been built yet. Start with `headwater run`.")
    with warehouse.transaction() as db:
        state = db.ledger.tables.newest(project.owners[table], table)
        if state and state.columns != declared.columns:
            raise UsageError(f"{table} was released with other columns than it now has. Run it first.")
        require_harmless(state.origins if state else NO_ROWS)
        return db.engine.records(Query(tree, {table: state.relation()}), MAX_ROWS + 1) if state else []
