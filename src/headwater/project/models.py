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
from headwater.project.spec import Origin, Spec, check_name, digest, parse_yaml

READABLE_LAYERS = {"silver": ("bronze", "silver"), "gold": ("silver", "gold"), "marts": ("gold", "marts")}


class Header(Spec):
    description: str = ""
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
    def outline(self) -> Outline:
        return remembered(self.table, self.text, self._work_out_outline)

    @cached_property
    def query(self) -> exp.Query:
        return cast(exp.Query, serde.load(msgspec.json.decode(self.outline.tree)))

    @cached_property
    def declared_checks(self) -> tuple[Check, ...]:
        """Those of its header."""
        path, lines = self.origin.path, self.origin.lines
        return tuple(
            make_check(spec, self.table, path, lines["checks", at]) for at, spec in enumerate(self.header.checks)
        )

    def _work_out_outline(self) -> Outline:
        """This is where a mistake in the SQL is found, so only a sound model is remembered."""
        query = parse_select(self.text, self.origin.path)
        reads = tables_read(query)
        if self.table in reads:
            raise ProjectError(Problem(self.origin.path, reads[self.table], "a model cannot read itself."))
        for check in self.declared_checks:
            reads = {name: check.line for name in tables_read(check.query) if name != self.table} | reads
        settings = self.header.model_dump(include={"key", "incremental"}, exclude_defaults=True)
        try:
            meanings = [each.meaning for each in self.declared_checks]
            code_hash = digest(query.sql(DIALECT, comments=False), settings, meanings)
        except (ValueError, RecursionError) as error:
            raise ProjectError(Problem(self.origin.path, None, f"the SQL cannot be translated: {error}.")) from None
        return Outline(reads, code_hash, msgspec.Raw(msgspec.json.encode(serde.dump(query))))

    @property
    def table_checks(self) -> TableChecks:
        return TableChecks(self.table, self.origin.path, self.checks)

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
    comment = re.match(r"(\s*)/\*(.*?)\*/", text, re.DOTALL)
    if not comment:
        raise ProjectError(Problem(path, 1, "start with a header that gives the key, like /* key: [id] */."))
    parsed = parse_yaml(Header, comment[1] + comment[2], path)
    header, origin = parsed.spec, parsed.origin

    if header.incremental and table.startswith("marts."):
        raise ProjectError(origin.problem(("incremental",), "marts are always built in full. Move this one to gold."))

    model = Model(table, domain, text, header, origin)
    _ = model.outline  # raises, if its SQL has a mistake
    return model
