"""Spells out the sources and models that are added to a project, and writes them where no file is yet."""

import io
import json
import re
import shutil
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from headwater.engines.embedded import embedded
from headwater.engines.interface import quote
from headwater.errors import UsageError, first_few

Files = dict[str, str | Path]
"""By path in the project: its text, or the file to copy there."""
Settings = Mapping[str, str | list[str]]
_MAX_NAME_BYTES = 44


@dataclass(frozen=True)
class NewColumn:
    type: str
    settings: Settings = field(default_factory=dict)
    comment: str = ""
    """Says what had to be chosen. It quotes no value, since the file goes into git."""


@dataclass(frozen=True)
class NewTable:
    columns: dict[str, NewColumn]
    key: list[str]
    settings: Settings = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)

    @property
    def choices(self) -> list[str]:
        return [*self.comments, *(f"{name}: {each.comment}" for name, each in self.columns.items() if each.comment)]


def source_text(settings: Settings, tables: Mapping[str, NewTable]) -> str:
    lines = ["# yaml-language-server: $schema=../../schemas/source.json", *_settings(settings), "tables:"]
    for name, table in tables.items():
        lines += [f"  {name}:", *(f"    {line}" for line in _table_lines(table))]
    return "\n".join(lines) + "\n"


def _table_lines(table: NewTable) -> Iterator[str]:
    for comment in table.comments:
        yield from _comment(comment, "")
    yield from _settings({**table.settings, **({"key": table.key} if table.key else {})})
    yield "columns:"
    for name, column in table.columns.items():
        yield from _comment(column.comment, "  ")
        in_full = ", ".join(_settings({"type": column.type, **column.settings}))
        yield f"  {_scalar(name)}: " + (f"{{{in_full}}}" if column.settings else _scalar(column.type))


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, 112, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _settings(settings: Settings) -> Iterator[str]:
    for name, value in settings.items():
        yield f"{name}: " + (_scalar(value) if isinstance(value, str) else f"[{', '.join(map(_scalar, value))}]")


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"\w([\w ./-]*[\w.])?", text) and text != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def yaml_text(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.sort_base_mapping_type_on_output = 120, False  # type: ignore[assignment]
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(str, _as_block_if_several_lines)
    yaml.dump(json.loads(json.dumps(value)), text)  # the copy shares no list, which would be written as an alias
    return text.getvalue()


def _as_block_if_several_lines(representer: Any, text: str) -> Any:
    """A text that has a mark of SQL's comments gets double quotes, within which that can be escaped."""
    style = "|" if "\n" in text else None
    if "/*" in text or "*/" in text:
        style = '"'
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style=style)


def model_text(header: Mapping[str, Any], sql: str, comment: str = "") -> str:
    """The header stands in a comment of SQL, so the marks that open and close one are escaped."""
    settings = "".join(
        yaml_text({name: value}) if name == "checks" else _block(name, value) for name, value in header.items() if value
    )
    text = "".join(f"{line}\n" for line in _comment(comment, "")) + settings
    escaped = re.sub(r"(?<=/)\*|\*(?=/)", r"\\x2a", text)
    return f"/*\n{escaped}*/\n{sql.strip()}\n"


def _block(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{next(_settings({name: value}))}\n"
    if isinstance(value, dict):
        return f"{name}:\n" + "".join(f"  {_scalar(key)}: {_scalar(each)}\n" for key, each in value.items())
    return f"{name}: {_scalar(value)}\n"


def snake_case(name: str) -> str:
    """
    >>> snake_case("Order ID"), snake_case("shipTo.postCode"), snake_case("_Größe (cm)")
    ('order_id', 'ship_to_post_code', 'größe_cm')
    """
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower()
    return words.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip("_")


def identifier(name: str) -> str:
    """Returns the name as SQL has to spell it."""
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _keywords() else quote(name)


@cache
def _keywords() -> set[str]:
    with embedded() as db:
        return {
            word
            for (word,) in db.rows("select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'")
        }


def write_new(root: Path, files: Files) -> None:
    """Writes none of them if any is there already."""
    if taken := [path for path in files if (root / path).exists()]:
        raise UsageError(f"the project already has {first_few(taken, 5)}. Nothing was written.")
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, root / path)
        else:
            (root / path).write_text(content, "utf-8")
