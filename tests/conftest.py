import os
import signal
import tempfile
from datetime import timedelta
from functools import cache
from pathlib import Path

import pytest

from headwater import clock
from headwater.project import draft
from tests.backends import WAREHOUSES, google_project, ledger_on, on, warehouse_on
from tests.backups import backups_of
from tests.standins.servers import unavailable
from tests.standins.web import web_site
from tests.team import Team
from tests.workspace import Workspace

pytest_plugins = ["tests.backends"]

# Nothing of the developer's own may steer a test. Airflow reads its home on import, so that cannot wait for a fixture.
_airflow_home = tempfile.TemporaryDirectory()
_OURS = ("HEADWATER_TEST_", "EMULATOR_HOST")
for _name in list(os.environ):
    if _name.startswith(("AIRFLOW", "FIRESTORE_", "HEADWATER_")) and not any(each in _name for each in _OURS):
        del os.environ[_name]
os.environ |= {"XDG_CACHE_HOME": f"{_airflow_home.name}/cache"}
os.environ |= {"AIRFLOW_HOME": _airflow_home.name, "NO_GCE_CHECK": "true", "GRPC_VERBOSITY": "ERROR"}

# A shell's background job ignores Ctrl-C, and so would every command that a test starts in order to interrupt it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test reads its project again for every task. Parsing the same text once saves minutes.
draft.parse_model = cache(draft.parse_model)
draft.parse_remembered_yaml = cache(draft.parse_remembered_yaml)


def pytest_ignore_collect(collection_path, config):
    """These import the cloud clients, which `make test` does not install."""
    return (collection_path.name == "cloud" and "not cloud" in config.option.markexpr) or None


def pytest_collection_modifyitems(items):
    """The longest files go first, or one worker would still be at them when the other has run out."""
    longest = (
        "test_scheduler.py",
        "test_operations.py",
        "test_screens.py",
        "test_running.py",
        "test_stock_pipeline.py",
        "test_kills.py",
        "test_local_airflow.py",
        "test_same_results.py",
        "test_source.py",
        "test_walk.py",
        "test_team_walk.py",
        "test_intents.py",
        "test_restores.py",
    )
    items.sort(key=lambda item: item.path.name not in longest)


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("every_engine"):
        metafunc.parametrize("engine", on(*dict.fromkeys([*WAREHOUSES, *marker.kwargs.get("also", ())])))


@pytest.fixture(autouse=True)
def no_yahoo(monkeypatch):
    """libcurl opens its own sockets, so it has to be stopped at its own door."""
    monkeypatch.setattr("curl_cffi.Curl.perform", lambda *_, **__: pytest.fail("a test tried to reach the network"))


@pytest.fixture
def engine():
    return "duckdb"


@pytest.fixture
def shop(tmp_path, engine, request, monkeypatch):
    """On a server warehouse, it also publishes through the Firestore client."""
    workspace = Workspace(tmp_path).become_shop()
    with warehouse_on(engine, request, monkeypatch) as warehouse, ledger_on(engine, request, monkeypatch) as ledger:
        if engine != "duckdb":
            request.getfixturevalue("firestore")
            workspace.use(warehouse=warehouse, ledger=ledger, documents={"engine": "firestore"})
        if engine == "bigquery":
            workspace.use(google={"project": google_project()})
        yield workspace


@pytest.fixture
def new_team(tmp_path, engine, request, monkeypatch):
    with warehouse_on(engine, request, monkeypatch) as warehouse, ledger_on(engine, request, monkeypatch) as ledger:
        yield Team(tmp_path / "main").set_up(None if engine == "duckdb" else warehouse, ledger=ledger)


@pytest.fixture
def team(new_team):
    """One customer, with a gross of 100 and a cost of 11, published once."""
    new_team.order((1, 1, 100))
    new_team.charge(1)
    new_team.run()
    return new_team


def stock(shop):
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    shop.run()


def spoil(shop):
    shop.stock("apple,north,150", "typo,west,1", "fig,north,x", file="bad.csv")
    shop.run()


@pytest.fixture(scope="session")
def stocked_once(tmp_path_factory):
    shop = Workspace(tmp_path_factory.mktemp("stocked")).become_shop()
    stock(shop)
    shop.good = shop.layers()
    return shop


@pytest.fixture(scope="session")
def spoiled_once(stocked_once, tmp_path_factory):
    shop = Workspace(tmp_path_factory.mktemp("spoiled")).become_shop()
    shop.copy_data_of(stocked_once)
    spoil(shop)
    return shop


@pytest.fixture
def stocked(shop, engine, stocked_once):
    """Two shops, published once. `good` is what readers see."""
    if engine == "duckdb":
        shop.copy_data_of(stocked_once)
    else:
        stock(shop)
    shop.good = stocked_once.good
    return shop


@pytest.fixture
def spoiled(stocked, engine, spoiled_once):
    """Release 2 of every DAG has a bad delivery."""
    if engine == "duckdb":
        stocked.copy_data_of(spoiled_once)
    else:
        spoil(stocked)
    return stocked


@pytest.fixture
def backups(shop, engine, request, tmp_path_factory):
    if engine == "sqlserver":
        pytest.skip("no test backs SQL Server up")
    with backups_of(shop, request, tmp_path_factory.mktemp("backups")) as backups:
        yield backups


@pytest.fixture
def wait(monkeypatch):
    """Moves the ledger's clock on."""

    def wait(**length):
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: now() + timedelta(**length))

    return wait


@pytest.fixture
def site():
    with web_site() as site:
        yield site


@pytest.fixture
def webhook(shop, monkeypatch):
    with web_site() as site:
        monkeypatch.setenv("AIRFLOW_CONN_CHAT", f"{site.url}/services/T0/secret-token")
        shop.use(alerts={"connection": "chat"})
        yield site


@pytest.fixture(scope="session")
def market_data():
    """Vendors' data, which cannot be part of this repository."""
    folder = Path(os.environ.get("HEADWATER_TEST_MARKET") or Path(__file__).parents[2] / "shared/market")
    if not folder.is_dir():
        unavailable(f"no real market data in {folder}: set HEADWATER_TEST_MARKET")
    return folder
