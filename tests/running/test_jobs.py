"""A job goes on with the tasks after its own. tests/cloud has it under a scheduler."""

import pytest

from headwater.errors import TerminalError, TransientError
from headwater.ledger.intent import Build, Run
from headwater.running import job_code, job_reports, jobs
from headwater.running.runner import make_step
from headwater.stores.folders import LocalFolder
from tests.workspace import INGEST, SILVER

pytestmark = pytest.mark.every_engine


@pytest.fixture
def planned(stocked):
    stocked.write("include/sql/shop/silver/names.sql", "/* key: [item] */ select item from silver.items")
    stocked.stock("apple,north,10", "fig,east,1")
    stocked.tasks(INGEST)
    stocked.task(SILVER, "plan")
    return stocked


def step_of(shop, task, dag=SILVER, try_number=1):
    return make_step(shop.project, shop.services, dag, task, Run("run", "test", Build()), try_number)


def run_job(step, go_on_for=600):
    return jobs.run_for_worker(step, job_code.package_version(), lambda step, outcome: outcome, go_on_for=go_on_for)


def ahead(shop, task, dag=SILVER):
    report = job_reports.take_ahead(step_of(shop, task, dag))
    return report and report.result


def test_one_job_builds_the_layer_and_leaves_the_commit_to_its_task(planned):
    run_job(step_of(planned, "items"))
    assert job_reports.take_own(step_of(planned, "items")).result.message == "4 rows, 1 added, 1 changed"
    assert (ahead(planned, "names").message, ahead(planned, "names")) == ("4 rows, 4 added", None)
    assert (ahead(planned, "shops").is_skipped, ahead(planned, "release")) == (False, None)
    assert planned.rows("select count(*) from silver.items") == [(3,)]
    planned.task(SILVER, "release")
    assert planned.rows("select count(*) from silver.names") == [(4,)]


def test_a_failure_ahead_is_its_own_tasks_and_holds_up_only_what_reads_it(stocked):
    stocked.write("include/sql/shop/silver/names.sql", "/* key: [item] */ select item from silver.items")
    stocked.stock("apple,north,5000")
    run_job(step_of(stocked, "fetch", INGEST))
    assert ahead(stocked, "validate", INGEST).metrics["valid_count"] == 1
    stocked.task(INGEST, "release")
    stocked.task(SILVER, "plan")
    run_job(step_of(stocked, "shops"))
    failure = ahead(stocked, "items")
    assert (isinstance(failure, TerminalError), "price < 1000" in str(failure)) == (True, True)
    assert ahead(stocked, "names") is None


@pytest.mark.parametrize("again", ["plan", "items"])
def test_what_was_run_ahead_does_not_count_once_an_earlier_task_has_run_again(planned, again):
    run_job(step_of(planned, "items"))
    planned.task(SILVER, again)
    assert ahead(planned, "names") is None


def test_a_job_starts_nothing_more_once_its_time_is_up_or_its_task_is_stopped(planned):
    run_job(step_of(planned, "items"), go_on_for=0)
    assert (ahead(planned, "names"), ahead(planned, "shops")) == (None, None)

    def stop(step, outcome):
        with step.warehouse.transaction() as db:
            job_reports.stop(db.ledger, step)
        return outcome

    jobs.run_for_worker(step_of(planned, "items", try_number=2), job_code.package_version(), stop, go_on_for=600)
    assert ahead(planned, "names") is None


def test_a_job_takes_only_the_files_that_have_the_hash(shop, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(job_code, "bucket_folder", lambda folder, *_: LocalFolder(shop.root / folder))
    address, target = job_code.upload_project(shop.services), tmp_path_factory.mktemp("job")
    job_code.unpack_project(address, target)
    assert job_code.archive_of(target) == job_code.archive_of(shop.root)
    shop.edit("include/sql/shop/gold/items.sql", "select", "select distinct")
    shop.write(address, job_code.archive_of(shop.root))
    with pytest.raises(TransientError, match="do not have that hash"):
        job_code.unpack_project(address, target)
