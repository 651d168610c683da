"""What a backfill means to each type of source."""

from headwater.errors import OrderError, count, first_few
from headwater.ingest.fetchers import files
from headwater.ingest.fetchers.job import Job


def prepare(job: Job, *, is_left_out: bool) -> tuple[frozenset[int], str]:
    """The withdrawn deliveries that it restores, and what it would do."""
    source, path = job.source, job.step.unit.path
    assert job.backfill is not None
    span = "from {:%Y-%m-%d %H:%M} until {:%Y-%m-%d %H:%M %Z}".format(*job.backfill)
    if is_left_out:
        raise OrderError(f"{job.step.unit.name} needs a network, so it cannot be backfilled offline.")
    if source.type == "files":
        restored = files.restorable(job)
        arrivals = files.arrivals(source, job.folder, job.history, (), job.backfill)
        new = [each.delivery.path for each in arrivals if each.file]
        paths = [each.path for each in restored] + new
        listed = f": {first_few(paths, 10)}" if paths else ""
        found = f"{count(len(new), 'new file', 'new files')} and {len(restored)} withdrawn"
        return frozenset(each.delivery for each in restored), f"load {found}, saved {span}{listed}"
    tables = [name for name in source.tables if job.takes_part(name)]
    if not tables:
        raise OrderError(f"{path} has no cursor on a date or a timestamp, so it cannot ask for a range.")
    if source.template and not source.template.interval_parameters:
        raise OrderError(f"{path} has no `interval_parameters`, so its template cannot be given a range.")
    if source.template and job.step.run.cause == "cli":
        raise OrderError("only Airflow starts a Dataflow job. Start the backfill from the DAG's trigger form.")
    return frozenset(), f"fetch {', '.join(tables)} {span}, into one release"
