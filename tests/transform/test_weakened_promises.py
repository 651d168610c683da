"""Each promise of each shipped model, weakened in each way, is refused or gives the rows of a build from scratch."""

import json
import os
import re
from datetime import timedelta

import pytest

from headwater.errors import ProjectError
from headwater.project.models import parse_model
from headwater.transform import sampling
from headwater.transform.promises.reading import read_promises
from headwater.warehouse.binding import bind_model, bind_project
from tests.market.market import Market
from tests.transform.test_increments import SEEDS, Story

pytestmark = pytest.mark.long


def weakened(model, columns):
    """Each promises more than the model does."""
    spec = model.header.incremental
    own, written = columns[model.table], spec.model_dump(mode="json")
    dates = [name for name in model.header.key if own[name] == "date"]
    for name in set(model.header.key) - {*spec.by, *dates}:
        yield written | {"by": [*spec.by, name]}
    for table in sorted(model.reads):
        reach = spec.reach(table)
        if spec.date or dates:
            ranges = {name: each for name, each in spec.ranges.items() if name != table}
            look_back = spec.look_back | {table: "0 days"}
            yield written | {"date": spec.date or dates[0], "look_back": look_back, "ranges": ranges}
        if table in spec.ranges and table in spec.look_back:
            yield written | {"look_back": {name: each for name, each in spec.look_back.items() if name != table}}
        elif isinstance(reach, tuple) or (isinstance(reach, timedelta) and reach.days > 1):
            days = 10 if isinstance(reach, tuple) else reach.days // 2
            yield written | {"look_back": spec.look_back | {table: f"{days} days"}}


def add_weakened_copies(market):
    """Nothing reads them, so each is tried on right inputs. Returns how many are refused, and the others' tasks."""
    project, refused, added = market.project, 0, []
    columns, _ = bind_project(project)
    for model in (each for each in project.models if each.header.incremental):
        for number, spec in enumerate(weakened(model, columns)):
            header = json.dumps({"key": model.header.key, "incremental": spec})
            path, text = (
                model.origin.path.replace(".sql", f"_{number}.sql"),
                re.sub(r"(?s)/\*.*?\*/", f"/* {header} */", model.text, count=1),
            )
            copy = parse_model(path, text)
            try:
                promises = read_promises(copy, bind_model(copy, columns), columns)
            except ProjectError:
                continue  # the input has no such date
            if promises.refutations:
                refused += 1
            elif promises.unproven and copy.header.incremental != model.header.incremental:
                market.write(path, text)
                added.append(copy.name)
    return refused, added


@pytest.mark.parametrize("seed", SEEDS)
def test_no_weakened_promise_gives_a_wrong_row(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(
        sampling, "SMALL_INPUT_ROWS", int(os.environ.get("HEADWATER_TEST_SAMPLE", sampling.SMALL_INPUT_ROWS))
    )
    market = Market(tmp_path)
    for path in ("include/publications", "include/sql/stoxx/marts"):
        market.remove(path)
    story = Story(seed, market)
    refused, added = add_weakened_copies(market)
    story.check()
    for events in (
        ["new_days", "fundamentals"],
        ["corporate_action", "dividend_without_close", "new_rate"],
        ["late_rows", "new_days"],
        ["split", "ticker_change", "fundamentals"],
        ["correction", "change_members", "new_days"],
    ):
        for event in events:
            getattr(story, event)()
        story.check()
    found_false = [notice for status in market.statuses() for notice in status.notices if "built in full" in notice]
    print(f"{refused} refused, {len(added)} run, and {len(found_false)} of those found false")
    assert (refused > 5, len(found_false) > 15) == (True, True)
    assert all(re.search(r"_\d+\.sql", each) for each in found_false)
