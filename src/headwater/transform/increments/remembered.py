"""The dependencies of a model's SELECT and of its checks. They are worked out once, and kept with the parsed models."""

from collections.abc import Mapping
from pathlib import Path

from headwater.project.models.model import Model
from headwater.project.outlines import remembered, version_of
from headwater.sql.types import Columns
from headwater.transform.increments.proof.dependencies import Dependencies


def dependencies_of(
    model: Model, own: Columns, inputs: Mapping[str, Columns], check: int | None = None
) -> Dependencies:
    """Returns those of its SELECT, or of the check at that place among its checks. `inputs` may have other tables."""
    types = {name: inputs[name] for name in sorted(model.reads)}

    def work_out() -> Dependencies:
        from headwater.transform.increments.proof.prove import prove

        if check is None:
            return prove(model.query, types, own, model.header.key)
        return prove(model.checks[check].query, types | {model.table: own})

    code = version_of(Path(__file__).parent)
    return remembered(Dependencies, (code, model.table, model.full_text, str(model.day), check, own, types), work_out)
