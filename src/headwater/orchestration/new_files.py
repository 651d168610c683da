"""Wakes a source when its bucket says that a file has come. DAG files import this, so it loads nothing heavy."""

import os
from collections.abc import Mapping
from string import Template
from typing import NamedTuple

from airflow.sdk import Asset, AssetOrTimeSchedule, AssetWatcher, CronTriggerTimetable

from headwater.orchestration.environment import profile_name


class Subscription(NamedTuple):
    """Its project and its name may hold ${VARIABLE}."""

    project: str
    name: str
    connection: str


def cron_or_new_file(
    cron: CronTriggerTimetable, by_profile: Mapping[str, Subscription]
) -> CronTriggerTimetable | AssetOrTimeSchedule:
    """A message is acknowledged before Airflow has its event, and so can be lost. The cron catches those."""
    if not (subscription := by_profile.get(profile_name())):
        return cron
    from airflow.providers.google.cloud.triggers.pubsub import PubsubPullTrigger

    project, name, connection = (Template(each).safe_substitute(os.environ) for each in subscription)
    trigger = PubsubPullTrigger(
        project, name, max_messages=1000, ack_messages=True, gcp_conn_id=connection, return_immediately=False
    )
    inbox = Asset("inbox", group="files", watchers=[AssetWatcher(name="new_files", trigger=trigger)])
    return AssetOrTimeSchedule(timetable=cron, assets=inbox)
