"""Turns dbt's seeds and sources into sources, and its snapshots into their histories."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.dbt.program import Node
from headwater.errors import DataError
from headwater.project.declarations import seeds
from headwater.project.declarations.bronze_tables import history_name
from headwater.scaffolding.column_types import decimal_column
from headwater.scaffolding.dbt_import.data_tests import DataTest, are_never_null, key_of
from headwater.scaffolding.dbt_import.manifest import DbtProject, one_line, parents_of
from headwater.scaffolding.file_tables import names_for, propose_table
from headwater.scaffolding.new_files import Files, NewColumn, NewTable, identifier, snake_case, source_text

_SEEDS = "seeds"
_Type = exp.DataType.Type
_KINDS = {
    "boolean": {_Type.BOOLEAN, _Type.BIT},
    "integer": exp.DataType.INTEGER_TYPES,
    "double": exp.DataType.FLOAT_TYPES,
    "date": {_Type.DATE},
    "timestamp": exp.DataType.TEMPORAL_TYPES - {_Type.TIME, _Type.TIMETZ},
    "json": {_Type.JSON, _Type.JSONB, _Type.VARIANT, *exp.DataType.NESTED_TYPES},
}


@dataclass
class Bronze:
    """The bronze tables of an import, while they are being worked out."""

    project: DbtProject
    domain: str
    tests: Sequence[DataTest]
    names: dict[str, str] = field(default_factory=dict)
    """By the id of a seed or a source."""
    tables: dict[str, NewTable] = field(default_factory=dict)
    as_in_dbt: dict[str, list[str]] = field(default_factory=dict)
    """What to select from each table, to get the columns that it had in dbt."""
    _sources: dict[str, str] = field(default_factory=dict)
    """The source of each table."""
    _copies: Files = field(default_factory=dict)

    def add_seeds_and_sources(self, read: set[str]) -> None:
        """A source that is the table of a seed becomes that seed. One that nothing reads is left out."""
        by_relation: dict[str, str] = {}
        for node in (*self.project.nodes("seed"), *self.project.nodes("source")):
            relation = re.sub(r'["`]', "", node["relation_name"]).lower()
            if relation not in by_relation and (node["resource_type"] == "seed" or node["unique_id"] in read):
                name = self._free_name(node)
                propose = self._seed if node["resource_type"] == "seed" else self._source
                if table := propose(node, name):
                    by_relation[relation], self.tables[name] = name, table
            if relation in by_relation:
                self.names[node["unique_id"]] = name = by_relation[relation]
                self.tables[name] = _described(self.tables[name], node)

    def _free_name(self, node: Node) -> str:
        """Returns the table's name, after that of its source or its package if another table has it already."""
        name, group = snake_case(node["name"]), node.get("source_name", node["package_name"])
        return snake_case(f"{group}_{name}") if name in self.tables else name

    def _seed(self, node: Node, name: str) -> NewTable | None:
        file = self.project.folder / node["root_path"] / node["original_file_path"]
        try:
            proposed = propose_table(file, file.name)
        except DataError as error:
            self.project.leave_out(node, f"the seed cannot be read: {error}")
            return None
        types = {column.lower(): kind for column, kind in self.project.column_types(node).items()}
        header, padded, spell_null = _survey(file, node["config"].get("delimiter", ","))
        columns, self.as_in_dbt[name] = {}, []
        for ours, theirs in names_for(header).items():
            kind = types.get(theirs.lower())
            column = _column(kind, self.project.dialect) if kind else proposed.columns.get(ours, NewColumn("text"))
            settings = {} if ours == theirs.lower() else {"aliases": [theirs]}
            is_text = column.type == "text"
            columns[ours] = replace(
                column, settings={**settings, **({"trim": "false"} if is_text and theirs in padded else {})}
            )
            value = identifier(ours)
            value = (
                f"case when lower({value}) <> 'null' then {value} end" if is_text and theirs in spell_null else value
            )
            self.as_in_dbt[name].append(_aliased(value, theirs))
        self._sources[name], self._copies[f"{seeds.PATH}/{name}.csv"] = _SEEDS, file
        return NewTable(columns, self._key(node, header), {"total_rows": "keep", **proposed.settings})

    def _source(self, node: Node, name: str) -> NewTable | None:
        if not (types := self.project.column_types(node)):
            message = f"{node['relation_name']} is not in dbt's warehouse, so its columns are unknown."
            self.project.leave_out(node, message)
            return None
        self._sources[name] = connection = snake_case(node["source_name"])
        if list(self._sources.values()).count(connection) == 1:
            self.project.leave_out(node, f"the source {node['source_name']} needs a connection named {connection}.")
        columns, self.as_in_dbt[name] = {}, []
        for ours, theirs in names_for(list(types)).items():
            column = _column(types[theirs], self.project.dialect)
            columns[ours] = column if ours == theirs.lower() else replace(column, settings={"aliases": [theirs]})
            self.as_in_dbt[name].append(_aliased(identifier(ours), theirs.lower() if theirs.isupper() else theirs))
            if column.type == "json" and "json" not in types[theirs].lower():
                self.project.leave_out(
                    node, f"{node['name']}.{theirs} is JSON now. Cast it where a model looks into it."
                )
        settings = {"table": f"{node['schema']}.{node['identifier']}", "apply": "replace"}
        return NewTable(columns, self._key(node, list(types)), settings)

    def _key(self, node: Node, header: Sequence[str]) -> list[str]:
        """A column that may be null is no key here, since a row without its key would be rejected."""
        key, ours = key_of(self.tests, node), {theirs.lower(): name for name, theirs in names_for(header).items()}
        return [ours.get(each, each) for each in key] if are_never_null(self.tests, node, key) else []

    def keep_history(self, snapshot: Node) -> tuple[list[str], str] | None:
        """Returns the key and the SQL of a model that stands for the snapshot, if that takes a whole bronze table."""
        parents, key = parents_of(self.project, snapshot), key_of((), snapshot)
        is_whole = re.fullmatch(r"\s*select\s+\*\s+from\s+\S+\s*", snapshot["compiled_code"], re.IGNORECASE)
        if not is_whole or not key or not parents or parents[0] not in self.names:
            why = "only a snapshot of `select *` from a source or a seed, by plain columns, becomes `keep_history`."
            self.project.leave_out(snapshot, why)
            return None
        table = self.tables[name := self.names[parents[0]]]
        self.tables[name] = replace(
            table, key=list(map(snake_case, key)), settings={**table.settings, "keep_history": "true"}
        )
        differences = "A version starts when it was loaded, and ends also when its row is deleted."
        self.project.leave_out(snapshot, f"the history of {snapshot['name']} starts anew. {differences}")
        columns = [*self.as_in_dbt[name], "_valid_from as dbt_valid_from", "_valid_to as dbt_valid_to"]
        return [*key, "dbt_valid_from"], "select\n    " + ",\n    ".join(
            columns
        ) + f"\nfrom bronze.{history_name(name)}"

    def files(self) -> Files:
        files = dict(self._copies)
        for source in dict.fromkeys(self._sources.values()):
            tables = {name: self.tables[name] for name, each in self._sources.items() if each == source}
            settings = {
                "type": "sql",
                "description": f"The tables of {source}.",
                "connection": source,
                "schedule": "0 * * * *",
            }
            if source == _SEEDS:
                settings = {"type": "seed", "description": f"The seeds of {self.domain}."}
            files[f"include/sources/{snake_case(f'{self.domain}_{source}')}.yaml"] = source_text(settings, tables)
        return files


def _survey(seed: Path, delimiter: str) -> tuple[list[str], set[str], set[str]]:
    """Returns the header, and the columns that dbt reads otherwise than Headwater would.

    dbt keeps the spaces around a text, and takes the word null for a null.
    """
    with seed.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        rows = csv.reader(lines, delimiter=delimiter)
        header = [each.strip() for each in next(rows)]
        cells = {pair for row in rows for pair in zip(header, row, strict=False)}
    padded = {name for name, cell in cells if cell != cell.strip()}
    return header, padded, {name for name, cell in cells if cell.lower() == "null"}


def _aliased(value: str, name: str) -> str:
    return value if value == identifier(name) else f"{value} as {identifier(name)}"


def _column(kind: str, dialect: str) -> NewColumn:
    try:
        parsed = exp.DataType.build(kind, dialect=dialect, udt=True)
    except (SqlglotError, ValueError):
        return NewColumn("text", comment=f"dbt's type is {kind}.")
    if parsed.is_type("decimal", "bigdecimal"):
        precision, scale, *_ = (*(int(each.name) for each in parsed.expressions), None, None)
        return decimal_column(precision, scale)
    return NewColumn(next((name for name, types in _KINDS.items() if parsed.this in types), "text"))


def _described(table: NewTable, node: Node) -> NewTable:
    columns = dict(table.columns)
    for name, each in node["columns"].items():
        if each["description"] and (column := columns.get(name := snake_case(name))):
            columns[name] = replace(column, settings={**column.settings, "description": one_line(each["description"])})
    description = {"description": one_line(node["description"])} if node["description"] else {}
    return replace(table, columns=columns, settings={**description, **table.settings})
