"""An exploded unit's models are listed beside its DAG file, so that parsing the file runs no dbt."""

import json
from pathlib import Path

from headwater.dbt.program import Node, program
from headwater.errors import HeadwaterError, Problem, ProjectError
from headwater.files import write_whole
from headwater.project.loading import Project
from headwater.project.units import DbtUnit

_BUILT = ("model", "seed", "snapshot")


def listing_path(unit: DbtUnit) -> str:
    return f"dags/{unit.kind}/{unit.name}.jsonl"


def listing_of(nodes: list[Node]) -> str:
    """Returns the listing that `dbt ls` prints for Cosmos, less all that depends on the target.

    One test stands for all of a model's.
    """
    tested, lines = set(tests_with_task(nodes).values()), []
    for node in (each for each in nodes if each["resource_type"] in _BUILT):
        line = {name: node[name] for name in ("name", "unique_id", "resource_type", "original_file_path", "fqn")}
        config = {} if is_table(node) else {"materialized": "ephemeral"}
        lines.append(line | {"depends_on": {"nodes": parents_of(node)}, "config": config})
        if (own := node["unique_id"]) in tested:
            test = {"unique_id": f"test.{own.partition('.')[2]}", "resource_type": "test"}
            lines.append(line | test | {"depends_on": {"nodes": [own]}})
    return "".join(f"{json.dumps(each)}\n" for each in lines)


def is_table(node: Node) -> bool:
    """A view counts as a table."""
    return node["resource_type"] in _BUILT and node["config"].get("materialized") != "ephemeral"


def tests_with_task(nodes: list[Node]) -> dict[str, str]:
    """Returns the tests that read one built model and nothing else, each with that model. They run right after it."""
    built = {each["unique_id"] for each in filter(is_table, nodes)}
    tests = ((each["unique_id"], parents_of(each)) for each in nodes if each["resource_type"] == "test")
    return {test: parents[0] for test, parents in tests if len(parents) == 1 and parents[0] in built}


def parents_of(node: Node) -> list[str]:
    return sorted(set(node.get("depends_on", {}).get("nodes", ())))


def is_current(file: Path, nodes: list[Node]) -> bool:
    return file.is_file() and file.read_text("utf-8") == listing_of(nodes)


def exploded_units(project: Project) -> list[DbtUnit]:
    return [each for each in project.units.values() if isinstance(each, DbtUnit) and each.dbt.mode == "exploded"]


def _write_listing(project: Project, unit: DbtUnit, profile: str) -> list[str]:
    """Returns the file, if it changed."""
    with program(project.root, unit, profile, project.profile(profile)) as dbt:
        nodes = dbt.nodes(*unit.dbt.selection)
    if is_current(project.root / listing_path(unit), nodes):
        return []
    write_whole(project.root / listing_path(unit), listing_of(nodes).encode())
    return [listing_path(unit)]


def write_listings(project: Project, profile: str) -> tuple[list[str], list[Problem]]:
    """Runs `dbt ls` for each exploded unit. Returns the files that changed, and why any could not be written."""
    written: list[str] = []
    problems: list[Problem] = []
    for unit in exploded_units(project):
        try:
            written += _write_listing(project, unit, profile)
        except ProjectError as error:
            problems += error.problems
        except HeadwaterError as error:
            problems.append(Problem(unit.path, None, str(error)))
    return written, problems
