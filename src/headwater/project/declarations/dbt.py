"""include/dbt/<domain>.yaml: a dbt project as a transform unit. Reading one never runs dbt."""

import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import ConfigDict, Field

from headwater.errors import Problem, ProjectError, suggest
from headwater.files import is_finished_file
from headwater.project.declarations.columns import Type
from headwater.project.files import YAML_SUFFIXES, read_text
from headwater.project.spec import Location, Name, Parsed, Spec, Tag, parse_yaml

LAYERS = ("bronze", "silver", "gold")
SCHEMA_PREFIX = "{{ env_var('HEADWATER_SCHEMA_PREFIX', '') }}"
"""How a source says that its schema has the profile's prefix, as BigQuery's datasets do."""
_ANY_SPELLING_OF_PREFIX = re.compile(r"""^\{\{\s*env_var\(\s*['"]HEADWATER_SCHEMA_PREFIX['"][^}]*\}\}""")
_CLOCK = re.compile(
    rb"\b(current_(date|time|timestamp)|localtimestamp|run_started_at)\b"
    rb"|\b(now|utcnow|today|get(utc)?date|sys(utc)?datetime)\s*\(",
    re.IGNORECASE,
)


class Output(Spec):
    """One table that dbt or Dataform builds, and that Headwater releases."""

    model: str | None = None
    """The name that dbt or Dataform has for it, if that is not the table's."""
    key: list[str] = Field(min_length=1)
    """The columns that tell its rows apart."""
    columns: dict[Name, Type] = Field(min_length=1)
    """Each column to release, with its type. Other columns are left out."""

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        for name in (each for each in self.key if each not in self.columns):
            yield ("key",), f"unknown column '{name}'.{suggest(name, self.columns)}"


class Dbt(Spec):
    """A dbt project that runs as one DAG."""

    description: str = "Builds and tests a dbt project, and releases its outputs together."
    """Airflow shows it on the DAG."""
    owner: str | None = None
    """The DAG's owner, in place of the project's."""
    tags: list[Tag] = Field(default_factory=list)
    """Airflow and the catalog show them."""
    project: str
    """The folder with dbt_project.yml, from the root of Headwater's project."""
    layer: Literal["silver", "gold"] = "gold"
    """The layer that its outputs belong to."""
    mode: Literal["compact", "exploded"] = "compact"
    """`compact` runs dbt in one task. `exploded` has a task for each model."""
    executable: str = "dbt"
    """The dbt command, as a name or as a path from the project's root. It may hold ${VARIABLE}."""
    profiles_dir: str | None = None
    """The folder with profiles.yml. By default it is the dbt project's."""
    targets: dict[str, str] = Field(default_factory=dict)
    """dbt's target for each of Headwater's profiles, where the names differ."""
    select: str | None = None
    """It is passed on to `dbt build`."""
    exclude: str | None = None
    """It is passed on to `dbt build`."""
    selector: str | None = None
    """It is passed on to `dbt build`."""
    sources: list[str] | None = None
    """Which of the project's sources the selected models read. Default: all."""
    depends_on_day: bool | None = None
    """Whether it is built again each day. Default: if one of its files names the clock."""
    outputs: dict[Name, Output] = Field(min_length=1)
    """The tables to release, by name."""

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        if self.selector and (self.select or self.exclude):
            yield ("selector",), "dbt ignores `select` and `exclude` beside a selector. Keep one or the other."

    @property
    def selection(self) -> list[str]:
        return [f"--{name}={value}" for name in ("select", "exclude", "selector") if (value := getattr(self, name))]


class _Foreign(Spec):
    """Reads only what Headwater needs of a file of dbt's."""

    model_config = ConfigDict(extra="ignore")


class _ProjectFile(_Foreign):
    profile: str
    model_paths: list[str] = Field(["models"], alias="model-paths")
    packages: str = Field("dbt_packages", alias="packages-install-path")
    target: str = Field("target", alias="target-path")


class _Table(_Foreign):
    name: str
    identifier: str | None = None


class _Source(_Foreign):
    name: str
    in_schema: str | None = Field(None, alias="schema")
    tables: list[_Table] | None = None


class _Properties(_Foreign):
    sources: list[_Source] | None = None


class DbtFolder:
    def __init__(self, root: Path, parsed: Parsed[Dbt]) -> None:
        self._root, self._parsed, self._path = root, parsed, PurePosixPath(parsed.spec.project)
        if not (root / (main := str(self._path / "dbt_project.yml"))).is_file():
            raise ProjectError(parsed.origin.problem(("project",), f"there is no {main}."))
        self.settings = parse_yaml(_ProjectFile, read_text(root, main), main).spec

    def _files(self, *folders: str) -> list[str]:
        inside = (path for folder in folders for path in (self._root / self._path / folder).rglob("*"))
        names = (path.relative_to(self._root / self._path).as_posix() for path in inside if path.is_file())
        return sorted(filter(is_finished_file, names))

    def code_hash(self) -> str:
        total = hashlib.sha256()
        for name in self._written_files:
            total.update(hashlib.sha256(name.encode() + b"\0" + self._content(name)).digest())
        return total.hexdigest()

    def names_the_clock(self) -> bool:
        return any(_CLOCK.search(self._content(name)) for name in self._written_files if not name.endswith(".csv"))

    def _content(self, name: str) -> bytes:
        return (self._root / self._path / name).read_bytes()

    @cached_property
    def _written_files(self) -> list[str]:
        """Returns the files that people write, local packages too, and none of dbt's or a virtual environment's."""
        top = self._root / self._path
        written = (self.settings.packages, self.settings.target, "logs")
        folders = [
            each.name
            for each in top.iterdir()
            if each.is_dir()
            and is_finished_file(each.name)
            and each.name not in written
            and not (each / "pyvenv.cfg").exists()
        ]
        folders += [
            str(each.relative_to(top)) for each in (top / self.settings.packages).glob("*") if each.is_symlink()
        ]
        names = sorted([*self._files(*folders), *(each.name for each in top.glob("[!.]*.y*ml"))])
        return [name for name in names if name.endswith((".sql", ".py", ".csv", *YAML_SUFFIXES))]

    def reads(self) -> dict[str, tuple[str, int]]:
        """Returns each of Headwater's tables that a source names, and where it does."""
        wanted, names, found = self._parsed.spec.sources, set(), {}
        for name in self._files(*self.settings.model_paths):
            path = str(self._path / name)
            if not name.endswith(YAML_SUFFIXES) or "sources" not in (text := read_text(self._root, path)):
                continue
            parsed = parse_yaml(_Properties, text, path)
            for at, source in enumerate(parsed.spec.sources or ()):
                names.add(source.name)
                for row, table in enumerate(source.tables or ()) if wanted is None or source.name in wanted else ():
                    schema = _ANY_SPELLING_OF_PREFIX.sub("", source.in_schema or source.name).lower()
                    asset = f"{schema}.{table.identifier or table.name}".lower()
                    line = parsed.origin.problem(("sources", at, "tables", row), "").line or 1
                    if "{" in schema:
                        why = f"Write it out, or leave it out of `sources` in {self._parsed.origin.path}."
                        raise ProjectError(Problem(path, line, f"only dbt can tell the schema of {source.name}. {why}"))
                    if schema in LAYERS:
                        found[asset] = (path, line)
        for name in set(wanted or ()) - names:
            raise ProjectError(
                self._parsed.origin.problem(("sources",), f"unknown source '{name}'.{suggest(name, names)}")
            )
        return found
