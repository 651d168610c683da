"""The source that ingests index definitions and exchange calendars, so that an edit flows downstream."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import Any, Self

from headwater.extensions import (
    YAML_SUFFIXES,
    Fetched,
    Parsed,
    Problem,
    ProjectError,
    Request,
    Source,
    UsageError,
    __version__,
    check_name,
    clock,
    decode,
    digest,
    parse_yaml,
)
from headwater.market.corporate_actions import Actions, under_new_symbols
from headwater.market.definitions import Accepted, Definition, Member
from headwater.market.exchanges import exchange_of, open_days

ACCEPTED_JUMPS = "_accepted.yaml"
ACTIONS = "_actions"
FIRST_DAY = date(1990, 1, 1)

Rows = list[dict[str, Any]]


def fetch(request: Request) -> Fetched | None:
    """A mistake in any file fails the fetch: leaving that index out would unpublish it."""
    contents = _contents(request)
    last_day = date(clock.now().year + 1, 12, 31)
    declared = {name: list(table.columns) for name, table in request.source.tables.items()}
    cursor = digest(contents, declared, last_day, version("exchange_calendars"), __version__)
    if cursor == request.cursor:
        return None
    tables = _as_declared(_tables(_parse(contents).sound()), request.source)
    tables["calendar_days"] = [
        {"calendar": calendar, "date": day, "is_open": is_open}
        for calendar in sorted({each["calendar"] for each in tables["listings"]})
        for day, is_open in open_days(calendar, FIRST_DAY, last_day).items()
    ]
    return Fetched(tables, cursor)


def check(request: Request) -> None:
    _as_declared(_tables(_parse(_contents(request)).sound()), request.source)


def _contents(request: Request) -> dict[str, bytes]:
    return {
        f"{request.folder_path}/{entry.name}": request.folder.read(entry.name)
        for entry in request.folder.entries()
        if entry.name.lower().endswith(YAML_SUFFIXES)
    }


def read_definitions(request: Request, today: date) -> tuple[list[Definition], bool]:
    """Returns the definitions that can be read, with today's tickers, and whether any file has a mistake."""
    folder = _parse(_contents(request))
    new_symbols = folder.actions.new_symbols(by=today)
    return [under_new_symbols(each.spec, new_symbols) for each in folder.definitions.values()], bool(folder.problems)


def _accepted_jumps(text: str, path: str) -> list[tuple[str, date]]:
    return [(each.symbol, each.day) for each in parse_yaml(Accepted, text, path).spec.jumps or ()]


@dataclass
class _Folder:
    definitions: dict[str, Parsed[Definition]] = field(default_factory=dict)
    jumps: list[tuple[str, date]] = field(default_factory=list)
    actions: Actions = field(default_factory=Actions)
    by_hand: dict[tuple[str, ...], Any] = field(default_factory=dict)
    """By setting and symbol and, for those that each index has to itself, its key."""
    problems: list[Problem] = field(default_factory=list)

    def sound(self) -> Self:
        if self.problems:
            raise ProjectError(*self.problems)
        return self


def _parse(contents: dict[str, bytes]) -> _Folder:
    folder = _Folder()
    read: dict[str, str] = {}
    for path, content in contents.items():
        file = PurePosixPath(path)
        try:
            text = decode(content, path)
            if read.setdefault(file.stem, path) != path:
                raise ValueError(f"{read[file.stem]} defines the same. Keep one.")
            if file.name == ACCEPTED_JUMPS:
                folder.jumps.extend(_accepted_jumps(text, path))
            elif file.stem == ACTIONS:
                folder.actions = parse_yaml(Actions, text, path).spec
            else:
                key = check_name(file.stem)
                folder.definitions[key] = parse_yaml(Definition, text, path)
        except ProjectError as error:
            folder.problems.extend(error.problems)
        except ValueError as error:
            folder.problems.append(Problem(path, None, str(error)))
    folder.problems.extend(_gather_settings(folder))
    return folder


def _gather_settings(folder: _Folder) -> Iterator[Problem]:
    """A symbol has one calendar and one currency, whichever index sets them, and in each index one holding."""
    new_symbols = folder.actions.new_symbols()
    for key, parsed in folder.definitions.items():
        for position, member in enumerate(parsed.spec.members):
            symbol = new_symbols.get(member.symbol, member.symbol)
            settings = {
                ("calendar", symbol): member.calendar,
                ("currency", symbol): member.currency,
                ("shares", symbol, key): member.shares,
                ("float", symbol, key): member.float_factor,
            }
            for setting, value in settings.items():
                if value and folder.by_hand.setdefault(setting, value) != value:
                    message = f"{member.symbol} has another value for {setting[0]} elsewhere. Make them agree."
                    yield parsed.origin.problem(("members", position), message)


def _tables(folder: _Folder) -> dict[str, Rows]:
    new_symbols = folder.actions.new_symbols()
    specs = {key: under_new_symbols(parsed.spec, new_symbols) for key, parsed in folder.definitions.items()}
    members = [_member(key, member, folder) for key, spec in specs.items() for member in spec.members]
    return {
        "indices": [_index(key, spec) for key, spec in specs.items()],
        "members": members,
        "listings": [_listing(symbol, folder) for symbol in sorted({each["symbol"] for each in members})],
        "accepted_jumps": [{"symbol": new_symbols.get(symbol, symbol), "date": day} for symbol, day in folder.jumps],
        "corporate_actions": folder.actions.by_day(),
        "ticker_changes": [
            {"old_symbol": each.symbol, "date": each.day, "symbol": new_symbols[each.symbol]}
            for each in folder.actions.ticker_changes
        ],
    }


def _as_declared(tables: dict[str, Rows], source: Source) -> dict[str, Rows]:
    """A project's own copy of the source may have no place for a setting, which must not pass for being in force."""
    given = {name: [_without_nulls(row) for row in rows] for name, rows in tables.items()}
    for name, rows in given.items():
        columns = source.tables[name].columns if name in source.tables else {}
        if lacking := sorted({column for row in rows for column in row} - columns.keys()):
            raise UsageError(
                f"the definitions need the column {lacking[0]} of the table {name}, which this source does not "
                "declare. Take include/sources/stoxx_*.yaml and include/sql/stoxx/ from a new `headwater init`."
            )
    return {
        name: [dict.fromkeys(source.tables[name].columns) | row for row in rows]
        for name, rows in given.items()
        if name in source.tables
    }


def _without_nulls(row: dict[str, Any]) -> dict[str, Any]:
    return {column: value for column, value in row.items() if value is not None}


def _index(key: str, spec: Definition) -> dict[str, Any]:
    return {
        "index_key": key,
        **spec.model_dump(include={"name", "currency", "weighting", "cap", "rebalance"}),
        "base_date": spec.base.day if spec.base else None,
        "base_level": spec.base.level if spec.base else 100.0,
        "benchmark": spec.benchmark.symbol if spec.benchmark else None,
        "is_simulated": spec.simulated,
        "is_example": spec.example or None,
    }


def _member(key: str, member: Member, folder: _Folder) -> dict[str, Any]:
    shares = folder.by_hand.get(("shares", member.symbol, key))
    return {
        "index_key": key,
        **member.model_dump(include={"symbol", "from_date", "until_date", "weight"}),
        "shares": shares.count if shares else None,
        "shares_date": shares.day if shares else None,
        "float_factor": folder.by_hand.get(("float", member.symbol, key)),
    }


def _listing(symbol: str, folder: _Folder) -> dict[str, Any]:
    exchange = exchange_of(symbol)
    return {
        "symbol": symbol,
        "calendar": folder.by_hand.get(("calendar", symbol), exchange.calendar),
        "suffix_currency": exchange.currency,
        "declared_currency": folder.by_hand.get(("currency", symbol)),
    }
