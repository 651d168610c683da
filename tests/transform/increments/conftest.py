import pytest

from headwater.transform.increments import limits
from tests.transform.increments.store import Store


@pytest.fixture
def nothing_is_small(monkeypatch):
    """Models and checks are built in part however few rows they read, and however many of those change."""
    monkeypatch.setattr(limits, "SMALL_ROWS", 0)
    monkeypatch.setattr(limits, "SMALL_ROWS_FOR_JOBS", 0)
    monkeypatch.setattr(limits, "LARGEST_SHARE", 1000)


@pytest.fixture
def store(shop):
    return Store(shop)
