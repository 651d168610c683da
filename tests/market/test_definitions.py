import re
from datetime import date
from pathlib import Path

import pytest

from headwater.errors import ProjectError
from headwater.market.corporate_actions import Actions
from headwater.market.definitions import Definition
from headwater.market.exchanges import _SUFFIXES, WHOLE_UNITS, calendar_names, open_days
from headwater.project.spec import parse_yaml


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("members: [A, B]\ncap: 0.4", r"x.yaml:4: 2 members cannot each weigh at most 0\.4"),
        ("members: [A, B, {symbol: C, until: 2024-01-05}]\ncap: 0.4", "2 members cannot"),
        ("members: [A, a]", "A is listed twice"),
        ("members:\n- A\n- {symbol: B, from: 2024-02-01, until: 2024-01-01}", "x.yaml:5: B leaves on 2024-01-01"),
        ("members: [{symbol: A, calendar: XNYC}]", "Did you mean 'XNYS'"),
        ("members: [{symbol: A, form: 2024-01-01}]", "unknown key 'form'. Did you mean 'from'"),
        ("members: [{symbol: A, from: 01/02/2024}]", "x.yaml:3: from: .*2024"),
        ("members: [{symbol: A, from: 20240102}]", "x.yaml:3: from: .*20240102"),
        ("members: [{symbol: A, until: 2024-01-05}, {symbol: B, from: 2024-03-01}]", "no members after 2024-01-05"),
        ("members: [A]\nrebalance: monthly", "x.yaml:4: rebalance is for equal and custom weights"),
        ("weighting: custom\nmembers:\n- {symbol: A, weight: 1}\n- B", "x.yaml:6: give B a weight"),
        ("members: [{symbol: A, weight: 1}]", "a member's weight needs `weighting: custom`"),
        ("weighting: price\nmembers: [{symbol: A, shares: 5}]", "a member's shares need"),
        ("weighting: cap\nmembers: [{symbol: A, float: 0.5}]", "a member's float needs"),
        ("members: [{symbol: A, float: 35}]", "float: input should be less than or equal to 1"),
    ],
)
def test_a_mistake_in_a_definition_is_named(lines, message):
    with pytest.raises(ProjectError, match=message):
        parse_yaml(Definition, f"name: X\ncurrency: USD\n{lines}", "x.yaml")


@pytest.mark.parametrize(
    ("kind", "entries", "message"),
    [
        ("special_dividends", ["symbol: A, amount: 1", "symbol: a, amount: 2"], "x.yaml:3: A is listed twice"),
        ("spin_offs", ["symbol: A, ratio: 1"], "x.yaml:2: 'price' is missing"),
        ("ticker_changes", ["symbol: A, to: B", "symbol: A, to: C"], "A has changed its ticker already"),
        ("ticker_changes", ["symbol: A, to: B", "symbol: B, to: A"], "A was given up"),
        ("ticker_changes", ["symbol: A.L, to: A.AS"], "A.AS is on another exchange"),
    ],
)
def test_a_mistake_in_a_corporate_action_is_named(kind, entries, message):
    lines = [f"{kind}:", *(f"- {{date: 2024-01-02, {each}}}" for each in entries)]
    with pytest.raises(ProjectError, match=message):
        parse_yaml(Actions, "\n".join(lines), "x.yaml")


def test_a_ticker_that_changed_twice_is_todays_from_each_day_on():
    changes = "[{symbol: B, date: 2024-06-03, to: C}, {symbol: A, date: 2024-01-02, to: B}]"
    actions = parse_yaml(Actions, f"spin_offs:\nticker_changes: {changes}", "x.yaml").spec
    assert (actions.new_symbols(), actions.new_symbols(by=date(2024, 2, 1))) == ({"A": "C", "B": "C"}, {"A": "B"})


def test_a_member_change_on_adjacent_days_still_meets_the_cap():
    members = "[A, {symbol: B, until: 2024-01-05}, {symbol: C, from: 2024-01-06}]"
    assert parse_yaml(Definition, f"name: X\ncurrency: USD\ncap: 0.5\nmembers: {members}", "x.yaml").spec.cap == 0.5


def test_every_suffix_names_a_real_calendar():
    assert {each.calendar for each in _SUFFIXES.values()} <= set(calendar_names())


def test_past_a_calendars_last_known_day_weekdays_are_sessions():
    days = open_days("XSES", date(2026, 12, 1), date(2100, 1, 2))
    assert [days[day] for day in (date(2026, 12, 25), date(2100, 1, 1), date(2100, 1, 2))] == [False, True, False]


def test_the_sql_and_the_sources_know_the_same_currencies_as_hundredths():
    sql = (Path(__file__).parents[2] / "include/sql/stoxx/silver/securities.sql").read_text()
    branches = re.findall(r"when quote_currency (.+?) then '?(\w+)", sql)
    found = {(quoted, result) for condition, result in branches for quoted in re.findall(r"'(\w+)'", condition)}
    assert found == {*WHOLE_UNITS.items(), *((quoted, "100") for quoted in WHOLE_UNITS)}
