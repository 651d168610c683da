"""DuckDB is given a user's SQL as it was written, with only its tables and its day filled in.

sqlglot writes a tree back for other engines' sake, and not always as it read it: it drops the `ignore nulls` of
`last(x ignore nulls)`, and adds `upper` to `jaro_winkler_similarity`. So a node can carry the text that it stands for.
Such a node may be wrapped and copied, but not changed.
"""

from collections.abc import Iterator, Mapping
from datetime import date

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

_TEXT = "verbatim"
_HOLE = "\0"
"""On both sides of a table's name, or of `current_date`."""
_DAY = f"{_HOLE}current_date{_HOLE}"
_QUOTED = (TokenType.STRING, TokenType.BYTE_STRING, TokenType.HEREDOC_STRING, TokenType.IDENTIFIER)


def keep_text(node: exp.Expr, text: str, tokens: list[Token]) -> None:
    """The node was parsed from these tokens of the text."""
    parts, done = [], tokens[0].start
    for start, end, hole in sorted([*_tables(node), *_days(tokens)]):
        parts += [text[done:start], hole]
        done = end
    node.meta[_TEXT] = "".join([*parts, text[done : tokens[-1].end + 1]])
    node.meta["words"] = " ".join(each.text if each.token_type in _QUOTED else each.text.lower() for each in tokens)


def words_of(tree: exp.Expr) -> list[str]:
    """Returns the words of the text that it carries, without comments and layout."""
    return [node.meta["words"] for node in tree.walk() if _TEXT in node.meta]


def _tables(node: exp.Expr) -> Iterator[tuple[int, int, str]]:
    for each in node.find_all(exp.Table, exp.Column):
        if isinstance(each, exp.Table) and each.db:
            hole = f"({_HOLE}{each.db}.{each.name}{_HOLE})".lower()
            alias = "" if each.alias else f" as {each.this.sql()}"
            yield each.args["db"].meta["start"], each.this.meta["end"] + 1, hole + alias
        elif isinstance(each, exp.Column) and each.db and _is_of_table(each, node):
            yield each.args["db"].meta["start"], each.args["table"].meta["start"], ""


def _is_of_table(column: exp.Column, node: exp.Expr) -> bool:
    """Tells a table's column from a field of a struct."""
    named = (column.db.lower(), column.table.lower())
    return any((each.db.lower(), each.name.lower()) == named for each in node.root().find_all(exp.Table))


def _days(tokens: list[Token]) -> Iterator[tuple[int, int, str]]:
    for at, token in enumerate(tokens):
        if at and tokens[at - 1].token_type in (TokenType.DOT, TokenType.ALIAS):
            continue
        is_call = [each.text for each in tokens[at + 1 : at + 3]] == ["(", ")"]
        if token.token_type == TokenType.CURRENT_DATE or (is_call and token.text.lower() in ("today", "current_date")):
            yield token.start, tokens[at + 2 if is_call else at].end + 1, _DAY


def fill_in_day(tree: exp.Expr, day: date) -> None:
    for node in (each for each in tree.walk() if _TEXT in each.meta):
        node.meta[_TEXT] = node.meta[_TEXT].replace(_DAY, f"cast('{day.isoformat()}' as date)")


def with_numbered_reads(query: exp.Query) -> tuple[exp.Query, dict[str, str]]:
    """Returns a copy in which each place that reads a table has a name of its own, and the table behind each name."""
    query, tables = query.copy(), {}
    for column in [each for each in query.find_all(exp.Column) if each.db and _is_of_table(each, query)]:
        column.set("db", None)
    for number, table in enumerate(_in_written_order(query)):
        name, numbered = table.this, exp.to_identifier(f"{table.name.lower()}_hw_{number}")
        numbered.meta.update(name.meta)
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=name.copy()))
        table.set("this", numbered)
        tables[f"{table.db.lower()}.{numbered.name}"] = f"{table.db}.{name.name}".lower()
    for node in (each for each in query.walk() if _TEXT in each.meta):
        parts, names = node.meta[_TEXT].split(_HOLE), (f"{each.db}.{each.name}" for each in _in_written_order(node))
        parts[1::2] = [each if each == "current_date" else next(names).lower() for each in parts[1::2]]
        node.meta[_TEXT] = _HOLE.join(parts)
    return query, tables


def _in_written_order(node: exp.Expr) -> list[exp.Table]:
    return sorted((each for each in node.find_all(exp.Table) if each.db), key=lambda each: each.this.meta["end"])


def as_written(tree: exp.Expr, selects: Mapping[str, str]) -> exp.Expr:
    """Returns a copy in which each node that carries its text is that text, reading each given SELECT in place of its
    table.
    """

    def in_place_of(node: exp.Expr) -> exp.Expr:
        if _TEXT not in node.meta:
            return node
        parts = node.meta[_TEXT].replace(_DAY, "current_date").split(_HOLE)
        text = "".join(selects[part] if at % 2 else part for at, part in enumerate(parts))
        return exp.var(
            f"select * from ({text})" if isinstance(node, exp.Query) and not isinstance(node.parent, exp.Not) else text
        )

    return tree.transform(in_place_of)
