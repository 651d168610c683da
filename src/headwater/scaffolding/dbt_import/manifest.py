"""Has dbt compile a project, and reads its manifest and its catalog."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from headwater.dbt.program import Node
from headwater.errors import DataError, Problem, UsageError

_LINES_SHOWN = 15


@dataclass(frozen=True)
class DbtProject:
    folder: Path
    manifest: dict[str, Any]
    catalog: dict[str, Any]
    """The tables that exist in dbt's warehouse, with their columns, by the id of their node."""
    left_out: list[Problem] = field(default_factory=list)
    """What could not be carried over, so far."""

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["project_name"])

    @property
    def adapter(self) -> str:
        return str(self.manifest["metadata"]["adapter_type"])

    @property
    def dialect(self) -> str:
        """Returns sqlglot's name for the adapter's SQL."""
        return "tsql" if self.adapter in ("sqlserver", "synapse") else self.adapter

    def nodes(self, kind: str) -> Iterator[Node]:
        every = self.manifest["nodes"] | self.manifest["sources"] | self.manifest.get("unit_tests", {})
        return (every[name] for name in sorted(every) if every[name]["resource_type"] == kind)

    def node(self, unique_id: str) -> Node:
        found: Node = self.manifest["nodes"].get(unique_id) or self.manifest["sources"][unique_id]
        return found

    def column_types(self, node: Node) -> dict[str, str]:
        """Returns the types in dbt's warehouse or, if the table is not there, the declared ones."""
        if stored := self.catalog.get(node["unique_id"]):
            return {each["name"]: each["type"] for each in stored["columns"].values()}
        declared = {name: each["data_type"] for name, each in node.get("columns", {}).items() if each.get("data_type")}
        return {**declared, **node["config"].get("column_types", {})}

    def leave_out(self, node: Node, message: str) -> None:
        package = "" if node["package_name"] == self.name else f"dbt_packages/{node['package_name']}/"
        self.left_out.append(Problem(f"{self.folder}/{package}{node['original_file_path']}", None, message))


def compile_project(folder: Path, executable: str, options: Sequence[str]) -> DbtProject:
    """A full refresh compiles each incremental model as a plain SELECT. dbt only reads its warehouse for this."""
    if not (folder / "dbt_project.yml").is_file():
        raise UsageError(f"there is no dbt_project.yml in {folder}.")
    if not (dbt := shutil.which(executable)):
        raise UsageError(f"cannot run '{executable}'. Give the path of the project's dbt with --dbt.")
    with TemporaryDirectory(prefix="headwater-") as scratch:

        def artifact(name: str, *command: str) -> Any:
            done = subprocess.run(
                [
                    Path(dbt).absolute(),
                    *command,
                    f"--target-path={scratch}",
                    f"--log-path={scratch}",
                    "--no-use-colors",
                    *options,
                ],
                cwd=folder,
                env={"DO_NOT_TRACK": "1", **os.environ},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
            if done.returncode:
                said = done.stdout.splitlines()[-_LINES_SHOWN:]
                raise DataError("\n".join([f"dbt {command[0]} failed, so nothing was written.", *said]))
            return json.loads(Path(scratch, name).read_bytes())

        manifest = artifact("manifest.json", "compile", "--full-refresh", "--quiet", "--exclude=test_type:unit")
        catalog = artifact("catalog.json", "docs", "generate", "--no-compile", "--quiet")
    return DbtProject(folder, manifest, catalog["nodes"] | catalog["sources"])


def parents_of(project: DbtProject, node: Node) -> list[str]:
    """Looks through ephemeral models, whose SQL dbt has put into that of their readers."""
    found: list[str] = []
    for parent in node.get("depends_on", {}).get("nodes", ()):
        found += parents_of(project, project.node(parent)) if is_ephemeral(project.node(parent)) else [parent]
    return list(dict.fromkeys(found))


def is_ephemeral(node: Node) -> bool:
    return bool(node["config"].get("materialized") == "ephemeral")


def one_line(description: str) -> str:
    return " ".join(description.split())
