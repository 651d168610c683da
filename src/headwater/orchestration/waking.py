"""Starts a run of a DAG from inside a task, through Airflow's execution API, which every Airflow 3 has."""

from airflow.sdk import Context
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import TriggerDagRun

from headwater.orchestration.environment import run_id_for


def wake(context: Context, dag: str, purpose: str, *, unless: tuple[str, ...] = ("queued", "running")) -> bool:
    """Starts a run that only catches up, unless the DAG has one in these states. Returns whether it did.

    A paused DAG so gets one run, which waits and starts as soon as the DAG is unpaused.
    """
    if context["ti"].get_dr_count(dag, states=list(unless)):
        return False
    task_runner.SUPERVISOR_COMMS.send(TriggerDagRun(dag_id=dag, run_id=run_id_for(purpose), conf={"force": False}))
    return True
