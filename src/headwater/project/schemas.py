"""JSON Schemas of the YAML files, for editors."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from headwater.files import write_whole
from headwater.project.declarations.columns import TYPE_SCHEMA
from headwater.project.declarations.dbt import Dbt
from headwater.project.declarations.model_tests import ModelTest
from headwater.project.declarations.publications import Publication
from headwater.project.declarations.sources import Source
from headwater.project.models.model import Layer
from headwater.project.settings import Settings


def schemas() -> dict[str, str]:
    """Returns each file's text, by its path in a project."""
    found: dict[str, dict[str, Any]] = {
        "headwater": Settings.model_json_schema(),
        "source": Source.model_json_schema(),
        "dbt": Dbt.model_json_schema(),
        "publication": Publication.model_json_schema(),
        "layer": Layer.model_json_schema(),
        "test": TypeAdapter(dict[str, ModelTest]).json_schema(),
    }
    parts = found["source"]["$defs"]
    parts["Column"] = {"anyOf": [TYPE_SCHEMA, parts["Column"]]}  # `price: double` is short for `{type: double}`
    version = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"schemas/{name}.json": json.dumps(version | each, indent=2) + "\n" for name, each in found.items()}


def write_schemas(root: Path) -> list[str]:
    """Returns the files that changed."""
    stale = {
        name: text.encode()
        for name, text in schemas().items()
        if not (root / name).is_file() or (root / name).read_bytes() != text.encode()
    }
    for name, content in stale.items():
        write_whole(root / name, content)
    return list(stale)
