"""The source that ingests index definitions and exchange calendars, so that an edit flows downstream."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import Any, Self

from headwater import __version__
from headwater.errors import Problem, ProjectError
from headwater.ingest.fetching import Fetched, Request
from headwater.market.definitions import Accepted, Definition
from headwater.market.exchanges import exchange_of, open_days
from headwater.project.files import YAML_SUFFIXES, decode
from headwater.project.spec import Parsed, check_name, digest, parse_yaml
from headwater.releases.ledger import now

ACCEPTED_JUMPS = "_accepted.yaml"
FIRST_DAY = date(1990, 1, 1)

Rows = list[dict[str, Any]]


def fetch(request: Request) -> Fetched | None:
    """A mistake in any file fails the fetch: leaving that index out would unpublish it."""
    contents = _contents(request)
    last_day = date(now().year + 1, 12, 31)
    cursor = digest(contents, last_day, version("exchange_calendars"), __version__)
    if cursor == request.cursor:
        return None
    tables = _tables(_parse(contents).sound())
    tables["calendar_days"] = [
        {"calendar": calendar, "date": day, "is_open": is_open}
        for calendar in sorted({each["calendar"] for each in tables["listings"]})
        for day, is_open in open_days(calendar, FIRST_DAY, last_day).items()
    ]
    return Fetched(tables, cursor)


def check(request: Request) -> None:
    _parse(_contents(request)).sound()


def _contents(request: Request) -> dict[str, bytes]:
    return {
        f"{request.folder_path}/{entry.name}": request.folder.read(entry.name)
        for entry in request.folder.entries()
        if entry.name.lower().endswith(YAML_SUFFIXES)
    }


def read_definitions(request: Request) -> tuple[list[Definition], bool]:
    """Those that can be read, and whether any file has a mistake."""
    folder = _parse(_contents(request))
    return [each.spec for each in folder.definitions.values()], bool(folder.problems)


def accepted_jumps(text: str, path: str) -> list[tuple[str, date]]:
    return [(each.symbol, each.day) for each in parse_yaml(Accepted, text, path).spec.jumps or ()]


@dataclass(frozen=True)
class _Folder:
    definitions: dict[str, Parsed[Definition]] = field(default_factory=dict)
    jumps: list[tuple[str, date]] = field(default_factory=list)
    by_hand: dict[tuple[str, str], str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def sound(self) -> Self:
        if self.problems:
            raise ProjectError(*self.problems)
        return self


def _parse(contents: dict[str, bytes]) -> _Folder:
    folder = _Folder()
    for path, content in contents.items():
        file = PurePosixPath(path)
        try:
            text = decode(content, path)
            if file.name == ACCEPTED_JUMPS:
                folder.jumps.extend(accepted_jumps(text, path))
            elif check_name(file.stem) in folder.definitions:
                raise ValueError(f"{folder.definitions[file.stem].origin.path} defines the same index. Keep one.")
            else:
                folder.definitions[file.stem] = parse_yaml(Definition, text, path)
        except ProjectError as error:
            folder.problems.extend(error.problems)
        except ValueError as error:
            folder.problems.append(Problem(path, None, str(error)))
    folder.problems.extend(_gather_settings(folder.definitions, folder.by_hand))
    return folder


def _tables(folder: _Folder) -> dict[str, Rows]:
    specs = {key: parsed.spec for key, parsed in folder.definitions.items()}
    members = [
        {"index_key": key, **member.model_dump(include={"symbol", "from_date", "until_date"})}
        for key, spec in specs.items()
        for member in spec.members
    ]
    return {
        "indices": [_index(key, spec) for key, spec in specs.items()],
        "members": members,
        "listings": [_listing(symbol, folder.by_hand) for symbol in sorted({each["symbol"] for each in members})],
        "accepted_jumps": [{"symbol": symbol, "date": day} for symbol, day in folder.jumps],
    }


def _gather_settings(
    definitions: dict[str, Parsed[Definition]], by_hand: dict[tuple[str, str], str]
) -> Iterator[Problem]:
    """A symbol has one calendar and one currency, whichever index sets them."""
    for parsed in definitions.values():
        for position, member in enumerate(parsed.spec.members):
            for setting, value in (("calendar", member.calendar), ("currency", member.currency)):
                if value and (first := by_hand.setdefault((member.symbol, setting), value)) != value:
                    message = f"{member.symbol} has the {setting} {first} elsewhere. Make them agree."
                    yield parsed.origin.problem(("members", position), message)


def _index(key: str, spec: Definition) -> dict[str, Any]:
    return {
        "index_key": key,
        **spec.model_dump(include={"name", "currency", "weighting", "cap"}),
        "base_date": spec.base.day if spec.base else None,
        "base_level": spec.base.level if spec.base else 100.0,
        "is_simulated": spec.simulated,
    }


def _listing(symbol: str, by_hand: dict[tuple[str, str], str]) -> dict[str, Any]:
    exchange = exchange_of(symbol)
    return {
        "symbol": symbol,
        "calendar": by_hand.get((symbol, "calendar"), exchange.calendar),
        "suffix_currency": exchange.currency,
        "declared_currency": by_hand.get((symbol, "currency")),
    }
