"""The same tasks as one DAG, and as DAGs joined by sensors. It is copied into dags/, beside the tasks as JSON."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, BaseOperator, Context

UNITS: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))


class Step(BaseOperator):
    def __init__(self, *, unit: str, step: str, **settings: Any) -> None:
        super().__init__(task_id=f"{unit}.{step}", pool=UNITS[unit]["pool"], **settings)
        self.unit, self.step = unit, step

    def execute(self, context: Context) -> Any:
        from headwater.orchestration.tasks import run_step_of

        as_rendered = SimpleNamespace(dag=self.dag, dag_id=self.unit, task_id=self.step, log=self.log)
        run_step_of(cast(Any, as_rendered), context)


def add_tasks(unit: str, after: BaseOperator | None) -> BaseOperator:
    """Returns the last. `notify` is left out, since Headwater's own DAG skips it without starting it."""
    tasks: dict[str, BaseOperator] = {}
    for step, before in UNITS[unit]["tasks"].items():
        if step != "notify":
            tasks[step] = Step(unit=unit, step=step)
            tasks[step].set_upstream([tasks[each] for each in before] or ([after] if after else []))
    return tasks[step]


with DAG("one_dag"):
    last = None
    for name in UNITS:
        last = add_tasks(name, last)

for position, name in enumerate(UNITS):
    with DAG(f"sensed_{name}"):
        sensor = None
        if position:
            sensor = ExternalTaskSensor(task_id="wait", external_dag_id=f"sensed_{list(UNITS)[position - 1]}")
        add_tasks(name, sensor)
