"""What a backfill means to each type of source."""

from headwater.errors import ActionError, count, first_few
from headwater.ingest.fetchers import files
from headwater.ingest.fetchers.fetch import Fetch


def require_possible(fetch: Fetch, *, is_left_out: bool) -> None:
    source, unit = fetch.source, fetch.step.unit
    if is_left_out:
        raise ActionError(f"{unit.name} needs a network, so it cannot be backfilled offline.")
    if not any(map(fetch.takes_part, source.tables)):
        raise ActionError(f"{unit.path} has no cursor on a date or a timestamp, so it cannot ask for a range.")
    if source.template and not source.template.interval_parameters:
        raise ActionError(f"{unit.path} has no `interval_parameters`, so its template cannot be given a range.")
    if source.template and fetch.step.run.cause == "cli":
        raise ActionError("only Airflow starts a Dataflow job. Start the backfill from the DAG's trigger form.")


def describe(fetch: Fetch) -> str:
    """Returns what it would do."""
    assert fetch.interval is not None
    span = "from {:%Y-%m-%d %H:%M} until {:%Y-%m-%d %H:%M %Z}".format(*fetch.interval)
    if fetch.source.type != "files":
        return f"fetch {', '.join(filter(fetch.takes_part, fetch.source.tables))} {span}, into one release"
    arrivals = files.look(fetch.reader, fetch.backfill, fetch.step.needs_compute).arrivals
    new, restored = ([each.file.place[1] for each in arrivals if each.verdict == it] for it in ("new", "restored"))
    listed = f": {first_few(restored + new, 10)}" if restored or new else ""
    return f"load {count(len(new), 'new file', 'new files')} and {len(restored)} withdrawn, saved {span}{listed}"
