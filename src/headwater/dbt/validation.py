"""Finds what is wrong between a dbt project, as `dbt ls` lists it, and the unit that declares it."""

from headwater.dbt.listings import is_table, parents_of
from headwater.dbt.program import Node, Program, program
from headwater.errors import HeadwaterError, Problem, ProjectError, suggest
from headwater.ledger.schema import SCHEMAS
from headwater.project.declarations.dbt import LAYERS, SCHEMA_PREFIX
from headwater.project.loading import Project
from headwater.project.units import DbtUnit


def problems_of(project: Project, unit: DbtUnit, profile: str) -> list[Problem]:
    """Has dbt parse the project for `headwater check`, which opens no database."""
    try:
        with program(project.root, unit, profile, project.profile(profile)) as dbt:
            nodes = dbt.nodes(*unit.dbt.selection)
            sources = sources_read(nodes, dbt)
        require_watched(unit, sources, dbt.profile.schema_prefix)
        require_own_schemas(project, unit, nodes, dbt.profile.schema_prefix)
        for name in unit.dbt.outputs:
            relation_of_output(unit, name, nodes)
    except ProjectError as error:
        return list(error.problems)
    except HeadwaterError as error:
        return [unit.origin.problem(("project",), str(error))]
    return _sources_in_wrong_schemas(project, unit, nodes, sources, dbt.profile.schema_prefix)


def sources_read(nodes: list[Node], dbt: Program) -> list[Node]:
    read = {parent for each in nodes for parent in parents_of(each) if parent.startswith("source.")}
    if not read <= {each["unique_id"] for each in nodes}:  # a selection can leave out the sources of its models
        nodes = dbt.nodes("--resource-type=source")
    return [each for each in nodes if each["unique_id"] in read]


def _sources_in_wrong_schemas(
    project: Project, unit: DbtUnit, nodes: list[Node], sources: list[Node], prefix: str
) -> list[Problem]:
    """A source outside the layers is taken for a slip if it is named like one of Headwater's tables."""
    layers = {f"{prefix}{layer}".lower() for layer in LAYERS}
    built = {f"{each['schema']}.{each['alias']}".lower() for each in filter(is_table, nodes)}
    problems = []
    for source in sources:
        name, relation = source["identifier"].lower(), f"{source['schema']}.{source['identifier']}"
        alike = [table for layer in LAYERS if (table := f"{layer}.{name}") in project.owners.keys() - set(unit.tables)]
        is_declared = unit.dbt.sources is None or source["unique_id"].split(".")[2] in unit.dbt.sources
        if alike and is_declared and source["schema"].lower() not in layers and relation.lower() not in built:
            message = (
                f"dbt reads {relation}, and not {' or '.join(alike)}. Give the source that `schema`. If it is "
                f"another table, list only the other sources under `sources` in {unit.path}."
            )
            problems.append(Problem(f"{unit.dbt.project}/{source['original_file_path']}", None, message))
    return problems


def require_watched(unit: DbtUnit, sources: list[Node], prefix: str) -> None:
    layers = {f"{prefix}{layer}".lower(): layer for layer in LAYERS}
    for source in (each for each in sources if each["schema"].lower() in layers):
        table = f"{layers[source['schema'].lower()]}.{source['identifier'].lower()}"
        if table not in (*unit.inputs, *unit.tables):
            fix = "Name it in a source in the dbt project's own files, and do not leave that out of `sources`."
            fix += f' Write its schema as "{SCHEMA_PREFIX}{table.partition(".")[0]}".' * bool(prefix)
            raise ProjectError(
                unit.origin.problem(
                    ("sources",), f"dbt reads {table}, but a change there would not start its DAG. {fix}"
                )
            )


def require_own_schemas(project: Project, unit: DbtUnit, nodes: list[Node], prefix: str) -> None:
    """Many dbt projects have a schema `marts`, which they can share with Headwater's marts."""
    for each in filter(is_table, nodes):
        schema = next((name for name in SCHEMAS if f"{prefix}{name}".lower() == each["schema"].lower()), None)
        if schema and (schema != "marts" or f"marts.{each['alias'].lower()}" in project.claims):
            message = (
                f"dbt would build {each['name']} in {each['schema']}, which is Headwater's. Choose another schema."
            )
            raise ProjectError(unit.origin.problem(("project",), message))


def relation_of_output(unit: DbtUnit, name: str, nodes: list[Node]) -> str:
    wanted = unit.dbt.outputs[name].model or name
    built = list(filter(is_table, nodes))
    found = [each for each in built if wanted in (each["name"], each["alias"])]
    if len(found) != 1:
        hint = " Give the alias of one." if found else suggest(wanted, (each["name"] for each in built))
        raise ProjectError(
            unit.origin.problem(("outputs", name), f"dbt builds {len(found)} models '{wanted}' here.{hint}")
        )
    return ".".join(filter(None, (found[0][part] for part in ("database", "schema", "alias"))))
