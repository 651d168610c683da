"""include/sql/<domain>/<layer>/<name>.sql: one SELECT, under a header comment in YAML."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import cast

import msgspec
from pydantic import Field
from sqlglot import exp, serde

from headwater.errors import Problem, ProjectError
from headwater.project.checks import Check, CheckSpec, TableChecks, key_checks, make_check
from headwater.project.incremental import Incremental
from headwater.project.outlines import Outline, remembered
from headwater.project.queries import DIALECT, parse_select, tables_read
from headwater.project.spec import Origin, Spec, Tag, Text, check_name, checked, digest, read_yaml

LAYER_FILE = "_layer.yaml"
READABLE_LAYERS = {"silver": ("bronze", "silver"), "gold": ("silver", "gold"), "marts": ("gold", "marts")}


class Layer(Spec):
    """_layer.yaml, beside its models."""

    description: str | None = None
    owner: str | None = None
    tags: list[Tag] = Field(default_factory=list)


class Header(Spec):
    description: str = ""
    owner: str | None = None
    tags: list[Tag] = Field(default_factory=list)
    columns: dict[str, Text] = Field(default_factory=dict)
    """Their descriptions."""
    key: list[str] = Field(min_length=1)
    checks: list[CheckSpec] = Field(default_factory=list)
    notice: str | None = None
    incremental: Incremental | None = None


@dataclass(frozen=True)
class Model:
    table: str
    domain: str
    text: str
    header: Header
    origin: Origin
    outline: Outline

    @property
    def layer(self) -> str:
        return self.table.partition(".")[0]

    @property
    def name(self) -> str:
        return self.table.partition(".")[2]

    @property
    def reads(self) -> dict[str, int]:
        return self.outline.reads

    @property
    def code_hash(self) -> str:
        return self.outline.code_hash

    @cached_property
    def query(self) -> exp.Query:
        return cast(exp.Query, serde.load(msgspec.json.decode(self.outline.tree)))

    @cached_property
    def declared_checks(self) -> tuple[Check, ...]:
        """Those of its header."""
        return _declared_checks(self.table, self.header, self.origin)

    @property
    def table_checks(self) -> TableChecks:
        return TableChecks(self.table, self.origin.path, self.checks, self.header.key)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """Those of its key come first. They are parsed only for a model that is built."""
        of_key = key_checks(self.table, self.header.key, self.origin.path, self.origin.lines["key",])
        return (*of_key, *self.declared_checks)


def place_of(path: str) -> tuple[str, str]:
    """A model's domain and table, which its path alone decides.

    >>> place_of("include/sql/stoxx/silver/prices.sql")
    ('stoxx', 'silver.prices')
    """
    parts = PurePosixPath(path).with_suffix("").parts[2:]
    if len(parts) != 3 or parts[1] not in READABLE_LAYERS:
        raise ProjectError(Problem(path, None, "move it to include/sql/<domain>/silver, gold or marts."))
    try:
        return check_name(parts[0]), f"{parts[1]}.{check_name(parts[2])}"
    except ValueError as error:
        raise ProjectError(Problem(path, None, str(error))) from None


def parse_model(path: str, text: str) -> Model:
    domain, table = place_of(path)
    outline = remembered(Outline, (table, text), lambda: _outline(path, table, text))
    parsed = checked(Header, outline.header, Origin(path, dict(outline.lines)))
    return Model(table, domain, text, parsed.spec, parsed.origin, outline)


def _outline(path: str, table: str, text: str) -> Outline:
    """Each mistake is found here, so only a sound model is remembered."""
    comment = re.match(r"(\s*)/\*(.*?)\*/", text, re.DOTALL)
    if not comment:
        raise ProjectError(Problem(path, 1, "start with a header that gives the key, like /* key: [id] */."))
    written, origin = read_yaml(comment[1] + comment[2], path)
    header = checked(Header, written, origin).spec
    if header.incremental and table.startswith("marts."):
        raise ProjectError(origin.problem(("incremental",), "marts are always built in full. Move this one to gold."))

    query = parse_select(text, path)
    reads = tables_read(query)
    if table in reads:
        raise ProjectError(Problem(path, reads[table], "a model cannot read itself."))
    checks = _declared_checks(table, header, origin)
    for check in checks:
        if check.restated and table.startswith("marts."):
            raise ProjectError(Problem(path, check.line, "a mart keeps no releases to compare. Move this to gold."))
        reads = {name: check.line for name in tables_read(check.query) if name != table} | reads

    settings = header.model_dump(include={"key", "incremental"}, exclude_defaults=True)
    try:
        code_hash = digest(query.sql(DIALECT, comments=False), settings, [each.meaning for each in checks])
    except (ValueError, RecursionError) as error:
        raise ProjectError(Problem(path, None, f"the SQL cannot be translated: {error}.")) from None
    tree = msgspec.Raw(msgspec.json.encode(serde.dump(query)))
    return Outline(written, list(origin.lines.items()), reads, code_hash, tree)


def _declared_checks(table: str, header: Header, origin: Origin) -> tuple[Check, ...]:
    lines = origin.lines
    return tuple(make_check(spec, table, origin.path, lines["checks", at]) for at, spec in enumerate(header.checks))
