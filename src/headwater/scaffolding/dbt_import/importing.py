"""`headwater import-dbt`: gives each of dbt's models a layer, a key and a header, and writes them all."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import PurePosixPath
from typing import Any

from headwater.dbt.program import Node
from headwater.errors import Problem, ProjectError, UsageError, first_few
from headwater.project.declarations.bronze_tables import PROVENANCE, VALIDITY, history_name
from headwater.project.loading import Project
from headwater.project.models.model import parse_model
from headwater.scaffolding.dbt_import import data_tests, unit_tests
from headwater.scaffolding.dbt_import.compiled_sql import NativeSql
from headwater.scaffolding.dbt_import.data_tests import DataTest
from headwater.scaffolding.dbt_import.manifest import DbtProject, is_ephemeral, one_line, parents_of
from headwater.scaffolding.dbt_import.sources import Bronze
from headwater.scaffolding.new_files import Files, identifier, model_text, write_new, yaml_text
from headwater.sql.types import Columns
from headwater.tables.binding import columns_of, nested_types_of

_EARLY = re.compile(r"(^|/)(staging|intermediate|base|stg|int|tmp)[/_]")
_GUESSED = "dbt had no unique test here, so this key is a guess. A run fails if it is wrong."
_NOT_MODELS = ("exposures", "metrics", "semantic_models", "saved_queries")


@dataclass(frozen=True)
class Imported:
    files: list[str]
    left_out: list[Problem]


def import_project(project: Project, dbt: DbtProject, domain: str) -> Imported:
    importer = _Importer(dbt, domain)
    files = importer.files()
    if taken := sorted(project.owners.keys() & importer.columns.keys()):
        raise UsageError(f"the project already has {first_few(taken, 5)}. Nothing was written.")
    write_new(project.root, files)
    return Imported(list(files), list(dict.fromkeys(dbt.left_out)))


class _Importer:
    def __init__(self, dbt: DbtProject, domain: str) -> None:
        self._dbt, self._domain = dbt, domain
        self._tests = [DataTest(each) for each in dbt.nodes("test")]
        self._bronze = Bronze(dbt, domain, self._tests)
        self._tables: dict[str, str] = {}
        """By the id of dbt's node."""
        self._as_in_dbt: dict[str, str] = {}
        self._sql = NativeSql(dbt, self._tables, self._as_in_dbt)
        self._keys: dict[str, list[str]] = {}
        self.columns: dict[str, Columns] = {}
        """These two are by table. A model whose SQL does not bind has no columns."""

    def files(self) -> Files:
        models = {each["unique_id"]: each for each in (*self._dbt.nodes("snapshot"), *self._dbt.nodes("model"))}
        self._bronze.add_seeds_and_sources(
            {parent for each in models.values() for parent in parents_of(self._dbt, each)}
        )
        histories = {each["unique_id"]: self._bronze.keep_history(each) for each in self._dbt.nodes("snapshot")}
        self._place_bronze()
        files = self._bronze.files()
        order = self._place_models({name: each for name, each in models.items() if histories.get(name, True)})
        tests_by_owner = self._tests_by_owner(order)
        for name in order:
            files |= self._model_files(models[name], tests_by_owner.get(name, []), histories.get(name))
        self._list_the_rest()
        return files

    def _place_bronze(self) -> None:
        for unique_id, name in self._bronze.names.items():
            table = self._bronze.tables[name]
            types = {column: each.type for column, each in table.columns.items()}
            self.columns[f"bronze.{name}"] = types | PROVENANCE
            self.columns[f"bronze.{history_name(name)}"] = types | PROVENANCE | VALIDITY
            self._tables[unique_id], self._keys[f"bronze.{name}"] = f"bronze.{name}", table.key
            self._as_in_dbt[f"bronze.{name}"] = ", ".join(self._bronze.as_in_dbt[name])

    def _place_models(self, models: Mapping[str, Node]) -> list[str]:
        """Names their tables, and returns them in an order that they can be built in, with silver first."""
        graph = {name: parents_of(self._dbt, each) for name, each in models.items()}
        order = []
        for node in (models[name] for name in TopologicalSorter(graph).static_order() if name in models):
            if node["language"] != "sql":
                self._dbt.leave_out(node, "a Python model has to be written anew, as a function of its inputs.")
            elif not is_ephemeral(node):
                self._tables[node["unique_id"]] = self._table_for(node)
                order.append(node["unique_id"])
        return sorted(order, key=lambda name: self._tables[name].startswith("gold."))

    def _table_for(self, node: Node) -> str:
        """Staging and intermediate models are silver, unless they read gold."""
        reads_gold = any(self._tables.get(each, "").startswith("gold.") for each in parents_of(self._dbt, node))
        is_early = node["resource_type"] == "snapshot" or _EARLY.search(node["original_file_path"])
        layer, name = "silver" if is_early and not reads_gold else "gold", node["alias"].lower()
        number, table = 1, f"{layer}.{name}"
        while len(table) - len(layer) > 45 or table in (*self._tables.values(), f"{layer}.plan", f"{layer}.release"):
            number += 1
            table = f"{layer}.{name[:41]}_{number}"
        if number > 1:
            self._dbt.leave_out(node, f"its name is too long or taken, so it is {table}.")
        return table

    def _tests_by_owner(self, order: list[str]) -> dict[str, list[DataTest]]:
        found: dict[str, list[DataTest]] = {}
        for test in self._tests:
            owner, name = data_tests.owner_of(self._dbt, test, order), test.node["name"]
            if not test.is_on_any_row:
                self._dbt.leave_out(test.node, f"the test {name} has a threshold, and a check fails on any row.")
            elif not owner or not self._tables.keys() >= set(parents_of(self._dbt, test.node)):
                self._dbt.leave_out(test.node, f"the test {name} has no model to be a check of.")
            else:
                found.setdefault(owner, []).append(test)
        return found

    def _model_files(self, node: Node, tests: list[DataTest], history: tuple[list[str], str] | None) -> Files:
        table = self._tables[node["unique_id"]]
        path = f"include/sql/{self._domain}/{table.replace('.', '/')}.sql"
        sql = history[1] if history else self._sql.of(node)
        columns = self._bind(table, path, sql)
        spelled = {name.lower(): name for name in columns}
        known = history[0] if history else data_tests.key_of(self._tests, node)
        self._keys[table] = key = known or self._guess_key(node)
        checks = (data_tests.check_for(self._sql, each, node["unique_id"], key) for each in tests)
        described = {name.lower(): each["description"] for name, each in node["columns"].items() if each["description"]}
        header: dict[str, Any] = {
            "description": one_line(node["description"]),
            "tags": node["tags"],
            "key": [spelled.get(each, each) for each in key],
            "columns": {spelled[name]: one_line(text) for name, text in described.items() if name in spelled},
            "checks": list(filter(None, checks)),
        }
        if not known:
            self._dbt.leave_out(node, f"{table} has no unique test, so its key is a guess: {', '.join(key)}.")
        elif not history and not data_tests.are_never_null(self._tests, node, key):
            self._dbt.leave_out(node, f"{', '.join(key)} is the key of {table}, so it can no longer be null.")
        files: Files = {path: model_text(header, sql, "" if known else _GUESSED)}
        if cases := unit_tests.tests_of(self._dbt, node, self._tables, self.columns):
            files[str(PurePosixPath(path).with_suffix(".test.yaml"))] = yaml_text(cases)
        return files

    def _bind(self, table: str, path: str, sql: str) -> Columns:
        """Notes and returns its columns. If it has none, `headwater check` says afterwards why."""
        self.columns[table] = {}
        with suppress(ProjectError):
            model = parse_model(path, f"/* key: [any] */\n{sql}")
            inputs = {name: self.columns[name] for name in model.reads if self.columns.get(name)}
            self.columns[table] = columns_of(model, inputs)
            if nested := nested_types_of(model, inputs):
                casts = (f"cast({identifier(name)} as {kind}) as {identifier(name)}" for name, kind in nested.items())
                self._as_in_dbt[table] = f"* replace ({', '.join(casts)})"
        return self.columns[table]

    def _guess_key(self, node: Node) -> list[str]:
        """Goes by the keys of its inputs, and by the names of its columns."""
        table, parents = self._tables[node["unique_id"]], parents_of(self._dbt, node)
        types = {name.lower(): kind for name, kind in (self.columns[table] or self._dbt.column_types(node)).items()}
        inherited = [self._keys.get(self._tables.get(each, ""), []) for each in parents]
        ids = [name for name in types if name == "id" or name.endswith("_id")]
        own_id = [name for name in ids if name == "id" or table.removesuffix("s").endswith(name.removesuffix("_id"))]
        times = [name for name, kind in types.items() if kind.lower() in ("date", "timestamp") and name[0] != "_"]
        candidates = [
            *(inherited if len(parents) == 1 else ()),
            own_id[:1],
            *inherited,
            [*ids, *times[:1]],
            list(types)[:1],
        ]
        return next((key for key in candidates if key and set(key) <= types.keys()), ["id"])

    def _list_the_rest(self) -> None:
        for kind in _NOT_MODELS:
            by_file: dict[str, list[Node]] = {}
            for node in self._dbt.manifest.get(kind, {}).values():
                by_file.setdefault(node["original_file_path"], []).append(node)
            for nodes in by_file.values():
                what = kind.replace("_", " ")
                self._dbt.leave_out(
                    nodes[0], f"Headwater has no {what}: {first_few([each['name'] for each in nodes], 3)}."
                )
        for node in self._dbt.nodes("operation"):
            self._dbt.leave_out(
                node, "a hook on the run is left out. A source's `before` or a publication's `after` can run one."
            )
        for node in self._dbt.nodes("model"):
            if settings := [each for each in ("pre-hook", "post-hook", "grants") if node["config"].get(each)]:
                self._dbt.leave_out(node, f"its {' and '.join(settings)} are left out.")
            if node["config"]["materialized"] == "incremental":
                self._dbt.leave_out(
                    node, "it is a plain SELECT now, so a row that is gone from its inputs is gone from it too."
                )
