"""The dependencies of a model's SELECT and of its checks. They are worked out once, and kept with the parsed models."""

from collections.abc import Mapping
from pathlib import Path

from headwater.project.columns import Columns
from headwater.project.models import Model
from headwater.project.outlines import remembered, version_of
from headwater.transform.increments.dependencies import Dependencies
from headwater.warehouse import portable


def dependencies_of(
    model: Model, own: Columns, inputs: Mapping[str, Columns], check: int | None = None
) -> Dependencies:
    """Returns those of its SELECT, or of the check at that place among its checks. `inputs` may have other tables."""
    types = {name: inputs[name] for name in sorted(model.reads)}

    def work_out() -> Dependencies:
        from headwater.transform.increments.proof import prove  # most runs find it remembered

        if check is None:
            return prove(model.query, types, own, model.header.key)
        return prove(model.checks[check].query, types | {model.table: own})

    code = [version_of(Path(each).parent) for each in (__file__, portable.__file__)]
    return remembered(Dependencies, (code, model.table, model.full_text, str(model.day), check, own, types), work_out)
