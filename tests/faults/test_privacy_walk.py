"""A seeded random walk through masking and erasure. docs/development.md says how to make it longer."""

import os

import pytest

from tests.faults.privacy_walk import PrivacyWalk

FIRST_SEED, _, LAST_SEED = os.environ.get("HEADWATER_TEST_WALKS", "1").partition("-")
STEPS = 25


@pytest.mark.long
@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_no_output_has_a_marked_value_and_no_store_an_erased_one_unless_status_says_so(shop, seed, caplog):
    PrivacyWalk(shop.use_analytics(), seed, caplog).walk(STEPS)
