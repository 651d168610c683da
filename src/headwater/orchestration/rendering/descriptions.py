"""What Airflow shows of a DAG, its tasks and its Assets. It is rendered beside the DAG, which so reads no SQL."""

import re
from typing import Any

from headwater.lineage.catalog import Catalog, Entry
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, ServingUnit, TransformUnit, Unit

_TASKS = {
    "fetch": "Copies what is new to the stage, and opens a release. It is skipped if nothing is new.",
    "load": "Reads the new deliveries into bronze. Rows that break a rule go to the quarantine.",
    "validate": "Counts what was stored against what was loaded.",
    "notify": "Reports rejected rows and new columns. It fails while a delivery is refused or doubted.",
    "plan": "Pins the newest release of each input, and opens a release. It is skipped if nothing has changed.",
    "release": "Lets readers see all the new tables at once, and wakes what follows if any has changed.",
    "dbt_build": "Has dbt build and test its models, and stores what has changed in them.",
    "collect": "Stores what has changed in the models that dbt has built.",
    "sync_gold": "Copies the rows of gold that have changed to the analytics engine, if the profile has one.",
    "dataform": "Has Dataform compile its commit, build its tables and run its assertions. No reader sees those yet.",
    "build_marts": "Builds and checks the marts.",
    "write_documents": "Writes a new snapshot of each root that has changed. No reader knows it yet.",
    "validate_serving": "Reads the new snapshots back, and compares them with the marts.",
    "write_exports": "Writes a new version of each export whose tables have changed. No reader knows it yet.",
    "update_control_document": "Switches the roots and the control document to the new snapshots, in one commit.",
}
_TASKS_OF_A_MIRROR = {
    "fetch": "Stores what has changed in the tables that another tool loads. It is skipped if nothing has.",
    "validate": "Counts the rows that broke a rule, and went to the quarantine.",
}
_WRITING_TASKS = ("load", "build_marts", "dbt_build", "collect")


def descriptions(project: Project, catalog: Catalog, unit: Unit) -> dict[str, Any]:
    own = [entry for entry in catalog.values() if entry.unit == unit.name]
    tasks = {task: _task(catalog, unit, own, task) for task in unit.tasks}
    # Airflow keeps an Asset's extra as the DAG that it parsed last has it, so its readers must have the same.
    assets = {name: _extra(catalog[name]) for name in (*unit.inputs, *unit.tables) if name in catalog}
    if isinstance(unit, ServingUnit) and not unit.publication.has_documents:
        assets[unit.publication.control_asset] = {
            "description": f"The control document of {', '.join(unit.publication.export_places())}. {unit.description}",
            "owner": unit.owner or project.settings.dags.owner,
        }
    elif isinstance(unit, ServingUnit):
        collection = catalog[unit.publication.collection]
        assets[unit.publication.control_asset] = {
            "description": f"The control document of the collection {collection.name}. {collection.description}",
            "owner": collection.owner,
        }
    return {"doc": _dag(project, unit, own), "tasks": tasks, "assets": assets}


def _task(catalog: Catalog, unit: Unit, own: list[Entry], task: str) -> str:
    if isinstance(unit, TransformUnit) and task in unit.models:
        return _table(catalog[unit.models[task].table])
    if isinstance(unit, IngestionUnit) and unit.source.type == "table" and task in _TASKS_OF_A_MIRROR:
        return "\n\n".join([_TASKS_OF_A_MIRROR[task], *map(_table, own if task == "fetch" else [])])
    written = [each for each in own if not each.is_collection] if task in _WRITING_TASKS else []
    return "\n\n".join([_TASKS[task], *map(_table, written)])


def _dag(project: Project, unit: Unit, own: list[Entry]) -> str:
    rows = [[_code(each.name), _code(", ".join(each.key)), _text(each.description)] for each in own]
    reads = f"It reads {', '.join(map(_code, unit.inputs))}." if unit.inputs else ""
    where = f"Defined in {_code(unit.path)}, and owned by {_text(unit.owner or project.settings.dags.owner)}. {reads}"
    state = (
        "A failed run's log says what needs attention. The Headwater tab has its state, its releases and its tables."
    )
    return "\n\n".join([_text(unit.description), where, _grid(["Writes", "Key", "Description"], rows), state]) + "\n"


def _table(entry: Entry) -> str:
    columns = [[_code(each.name), each.type, _text(each.description)] for each in entry.columns]
    parts = [
        f"### {_text(entry.name)}",
        _text(entry.description),
        f"Defined in {_code(entry.path)}, and owned by {_text(entry.owner)}. Its key is {_code(', '.join(entry.key))}.",
        _grid(["Column", "Type", "Description"], columns),
        "\n".join(["Checks:", *(f"- {_code(each)}" for each in entry.checks)]) if entry.checks else "",
        _code_block(entry.sql, "python" if entry.path.endswith(".py") else "sql") if entry.sql else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _extra(entry: Entry) -> dict[str, str]:
    extra = {
        "description": " ".join(entry.description.split()),
        "owner": entry.owner,
        "tags": ", ".join(entry.tags),
        "key": ", ".join(entry.key),
        "columns": ", ".join(f"{each.name} {each.type}" for each in entry.columns),
        "checks": "; ".join(entry.checks),
    }
    return {name: text for name, text in extra.items() if text}


def _grid(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in line) + " |" for line in lines)


def _text(text: str) -> str:
    r"""Only backticks keep their meaning.

    >>> print(_text("![x](http://y) is `a_b` *or* <b>"))
    \!\[x\](http\://y) is `a_b` \*or\* \<b\>
    """
    parts = re.split(r"(`[^`]+`)", " ".join(text.split()))
    return "".join(
        part if at % 2 else re.sub(r"[\\`*_\[\]<>!#|~&$]|:(?=//)", r"\\\g<0>", part) for at, part in enumerate(parts)
    )


def _code(text: str) -> str:
    return f"`` {' '.join(text.replace('``', '` `').split())} ``" if "`" in text else f"`{' '.join(text.split())}`"


def _code_block(text: str, language: str) -> str:
    """Its fence is longer than any row of backticks in the text, which so cannot end the block."""
    fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip()}\n{fence}"
