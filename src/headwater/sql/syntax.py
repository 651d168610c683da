"""From SQL text to trees, whose nodes and mistakes have the file and the line that they came from."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from headwater.errors import Problem, ProjectError
from headwater.sql.queries import DIALECT
from headwater.sql.sql_text import SqlText

_MISREAD = ("apply", "decode", "reduce")
"""sqlglot takes these for the functions that other engines have under the same names."""
_MARK = "\0"


def tokens_of(sql: SqlText) -> list[Token]:
    with _as_problems(sql):
        return Dialect.get_or_raise(DIALECT).tokenize(sql.text)


def statements_of(sql: SqlText, unknown_functions: Collection[str] = ()) -> list[exp.Expr]:
    """A call of one of those names is Anonymous, whatever sqlglot knows by it."""
    names, tokens = {*unknown_functions, *_MISREAD}, tokens_of(sql)
    for token, following in pairwise(tokens):
        is_call = following.token_type == TokenType.L_PAREN and token.token_type != TokenType.STRING
        if is_call and token.text.lower() in names:
            token.text, token.token_type = _MARK + token.text, TokenType.VAR
    with _as_problems(sql):
        parsed = Dialect.get_or_raise(DIALECT).parser().parse(tokens, sql.text)
    statements = [each for each in parsed if each is not None and not isinstance(each, exp.Semicolon)]
    for node in (node for each in statements for node in each.walk()):
        if isinstance(node, exp.Anonymous | exp.Identifier) and isinstance(node.this, str):
            node.set("this", node.this.removeprefix(_MARK))
        if sql.pieces[1:] and "start" in node.meta:
            _place(node, sql)
    return statements


def _place(node: exp.Expr, sql: SqlText) -> None:
    place = sql.place(node.meta["start"])
    node.meta["line"] = place.called_from[1] if place.called_from else place.line
    if place.called_from:
        node.meta["macro"] = [place.path, place.line]


@contextmanager
def _as_problems(sql: SqlText) -> Iterator[None]:
    path = sql.pieces[0].path
    try:
        yield
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        earlier_lines = sql.text.split("\n")[: (first.get("line") or 1) - 1]
        place = sql.place(sum(len(each) + 1 for each in earlier_lines) + (first.get("col") or 1) - 1)
        raise ProjectError(place.problem(f"cannot parse the SQL near '{first.get('highlight', '')}'.")) from None
    except RecursionError:
        raise ProjectError(Problem(path, None, "the SQL nests too deeply to be read. Use `with` steps.")) from None
    except SqlglotError:
        raise ProjectError(Problem(path, None, "a quote or a comment is not closed.")) from None
