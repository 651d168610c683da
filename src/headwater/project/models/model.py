"""include/sql/<domain>/<layer>/<name>.sql or .py: one SELECT or one function, under a header in YAML."""

import re
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, cast

import msgspec
from pydantic import Field, StringConstraints
from sqlglot import exp, serde

from headwater.errors import Problem, ProjectError
from headwater.project.declarations.columns import Type
from headwater.project.models.checks import Check, CheckSpec, TableChecks, key_checks, make_check
from headwater.project.models.incremental import Incremental
from headwater.project.models.layout import Layout
from headwater.project.models.python_models import FUNCTION, TODAY, read_script, require_no_clock, stand_in_query
from headwater.project.outlines import Outline, remembered
from headwater.project.spec import Origin, Parsed, Spec, Tag, Text, check_name, checked, digest, read_yaml
from headwater.sql.included import Included
from headwater.sql.parsing import meaning_of, parse_select
from headwater.sql.queries import on_day, tables_read

LAYER_FILE = "_layer.yaml"
READABLE_LAYERS = {"silver": ("bronze", "silver"), "gold": ("bronze", "silver", "gold"), "marts": ("gold", "marts")}


class Layer(Spec):
    """What the DAG of one layer of a domain says about itself."""

    description: str | None = None
    """Airflow shows it on the DAG."""
    owner: str | None = None
    """The DAG's owner, in place of the project's."""
    tags: list[Tag] = Field(default_factory=list)
    """Airflow and the catalog show them."""


class Header(Spec):
    """The YAML in the comment at the top of a model."""

    description: str = ""
    """Airflow and the catalog show it."""
    owner: str | None = None
    """Who answers for this model."""
    tags: list[Tag] = Field(default_factory=list)
    """The catalog shows them, and `tag:finance` selects models by them."""
    columns: dict[str, Text] = Field(default_factory=dict)
    """A description of each column, for the catalog."""
    key: list[str] = Field(min_length=1)
    """The columns that tell its rows apart."""
    checks: list[CheckSpec] = Field(default_factory=list)
    """What its rows must meet before they are released."""
    notice: str | None = None
    """A text column whose values `status` shows, as things that someone should know."""
    incremental: Incremental | None = None
    """How you expect it to be built in part. `headwater check` says if that does not hold."""
    bigquery: Layout | None = None
    """How BigQuery partitions and clusters it."""


class PythonHeader(Header):
    """The header of a Python model, which also states what a SELECT would show."""

    inputs: dict[str, Annotated[str, StringConstraints(to_lower=True)]] = Field(default_factory=dict)
    """The table that each parameter is given."""
    types: dict[str, Type] = Field(min_length=1)
    """Each column that the function returns, with its type."""


@dataclass(frozen=True)
class Model:
    table: str
    domain: str
    text: str
    header: Header
    origin: Origin
    outline: Outline
    included: tuple[Included, ...] = ()
    day: date | None = None
    """What `current_date` is, once a release or a test has said."""

    @property
    def layer(self) -> str:
        return self.table.partition(".")[0]

    @property
    def name(self) -> str:
        return self.table.partition(".")[2]

    @property
    def layer_folder(self) -> str:
        return f"include/sql/{self.domain}/{self.layer}"

    @property
    def reads(self) -> dict[str, int]:
        return self.outline.reads

    @property
    def reads_day(self) -> bool:
        return self.outline.reads_day

    @property
    def rows_depend_on_day(self) -> bool:
        """Tells whether its rows read the day, and not only its checks."""
        if self.is_python:
            return TODAY in read_script(self.text, self.origin.path).parameters
        return self.reads_day and replace(self, day=None).query.find(exp.CurrentDate) is not None

    @property
    def code_hash(self) -> str:
        return self.outline.code_hash

    @property
    def is_python(self) -> bool:
        return isinstance(self.header, PythonHeader)

    @property
    def full_text(self) -> str:
        """Returns its text, with what it uses from other files."""
        mark = "#" if self.is_python else "--"
        return "\n\n".join([self.text, *(f"{mark} {each.place}\n{each.text}" for each in self.included)])

    def on(self, day: date | None) -> "Model":
        return replace(self, day=day) if self.reads_day else self

    @cached_property
    def query(self) -> exp.Query:
        return on_day(cast(exp.Query, serde.load(msgspec.json.decode(self.outline.tree))), self.day)

    @cached_property
    def declared_checks(self) -> tuple[Check, ...]:
        """Returns the checks in its header."""
        checks = _declared_checks(self.table, self.header, self.origin, () if self.is_python else self.included)
        return tuple(each.on(self.day) for each in checks)

    @property
    def table_checks(self) -> TableChecks:
        return TableChecks(self.table, self.origin.path, self.checks, self.header.key)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The checks of its key come first. They are parsed only for a model that is built."""
        of_key = key_checks(self.table, self.header.key, self.origin.path, self.origin.lines["key",])
        return (*of_key, *self.declared_checks)


def place_of(path: str) -> tuple[str, str]:
    """A model's domain and table, which its path alone decides. Folders within a layer only keep it tidy.

    >>> place_of("include/sql/stoxx/silver/prices.sql"), place_of("include/sql/shop/gold/finance/tax.py")
    (('stoxx', 'silver.prices'), ('shop', 'gold.tax'))
    """
    parts = PurePosixPath(path).with_suffix("").parts[2:]
    if len(parts) < 3 or parts[1] not in READABLE_LAYERS:
        raise ProjectError(Problem(path, None, "move it to include/sql/<domain>/silver, gold or marts."))
    try:
        return check_name(parts[0]), f"{parts[1]}.{check_name(parts[-1])}"
    except ValueError as error:
        raise ProjectError(Problem(path, None, str(error))) from None


def is_python_file(path: str) -> bool:
    return path.lower().endswith(".py")


def parse_model(path: str, text: str, included: tuple[Included, ...] = ()) -> Model:
    domain, table = place_of(path)
    kind, read = (PythonHeader, _outline_of_python) if is_python_file(path) else (Header, _outline_of_sql)
    outline = remembered(Outline, (table, kind.__name__, text, included), lambda: read(path, table, text, included))
    parsed: Parsed[Header] = checked(kind, outline.header, Origin(path, dict(outline.lines)))
    return Model(table, domain, text, parsed.spec, parsed.origin, outline, included)


def _outline_of_sql(path: str, table: str, text: str, macros: tuple[Included, ...]) -> Outline:
    """Each mistake is found here, so only a sound model is remembered."""
    comment = re.match(r"(\s*)/\*(.*?)\*/", text, re.DOTALL)
    if not comment:
        raise ProjectError(Problem(path, 1, "start with a header that gives the key, like /* key: [id] */."))
    written, origin = read_yaml(comment[1] + comment[2], path)
    header = checked(Header, written, origin).spec
    query = parse_select(text, path, macros)
    checks = _declared_checks(table, header, origin, macros)
    try:
        code_hash = _code_hash(meaning_of(query), header, checks)
    except (ValueError, RecursionError) as error:
        raise ProjectError(Problem(path, None, f"the SQL cannot be translated: {error}.")) from None
    reads = _with_reads_of_checks(table, path, tables_read(query), checks)
    reads_day = any(each.find(exp.CurrentDate) for each in (query, *(check.query for check in checks)))
    return Outline(written, list(origin.lines.items()), reads, reads_day, code_hash, _saved(query))


def _outline_of_python(path: str, table: str, text: str, modules: tuple[Included, ...]) -> Outline:
    script = read_script(text, path)
    require_no_clock(path, text, modules)
    written, origin = read_yaml(script.header, path)
    header = checked(PythonHeader, written, origin).spec
    if set(script.parameters) - {TODAY} != header.inputs.keys():
        listed = ", ".join(header.inputs) or "none"
        message = f"`{FUNCTION}` takes a parameter for each of its `inputs` ({listed}), and may take `{TODAY}`."
        raise ProjectError(Problem(path, script.line, message))
    for name in (name for name, each in header.inputs.items() if not re.fullmatch(r"[a-z]+\.[a-z]\w*", each)):
        raise ProjectError(origin.problem(("inputs", name), "name a table with its layer, like silver.prices."))
    checks = _declared_checks(table, header, origin, ())
    code = (script.code, header.inputs, header.types, {each.name: each.text for each in modules})
    inputs = {each: origin.lines["inputs", name] for name, each in header.inputs.items()}
    return Outline(
        written,
        list(origin.lines.items()),
        _with_reads_of_checks(table, path, inputs, checks),
        reads_day=TODAY in script.parameters or any(check.query.find(exp.CurrentDate) for check in checks),
        code_hash=_code_hash(code, header, checks),
        tree=_saved(stand_in_query(inputs)),
    )


def _with_reads_of_checks(table: str, path: str, reads: dict[str, int], checks: tuple[Check, ...]) -> dict[str, int]:
    if table in reads:
        raise ProjectError(Problem(path, reads[table], "a model cannot read itself."))
    for check in checks:
        reads = {name: check.line for name in tables_read(check.query) if name != table} | reads
    return reads


def _code_hash(code: object, header: Header, checks: tuple[Check, ...]) -> str:
    settings = header.model_dump(include={"key"}, exclude_defaults=True)
    if header.bigquery:
        settings["bigquery"] = header.bigquery.model_dump(exclude_unset=True)
    return digest(code, settings, [each.meaning for each in checks])


def _saved(query: exp.Query) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(serde.dump(query)))


def _declared_checks(table: str, header: Header, origin: Origin, macros: tuple[Included, ...]) -> tuple[Check, ...]:
    return tuple(
        make_check(spec, table, origin.path, origin.lines["checks", at], macros)
        for at, spec in enumerate(header.checks)
    )
