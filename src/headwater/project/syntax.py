"""From SQL text to trees, with each mistake as a file and a line."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from headwater.errors import Problem, ProjectError
from headwater.project.queries import DIALECT

_MISREAD = ("apply", "decode", "reduce")
"""sqlglot takes these for the functions that other engines have under the same names."""
_MARK = "\0"


def tokens_of(text: str, path: str) -> list[Token]:
    with _as_problems(path):
        return Dialect.get_or_raise(DIALECT).tokenize(text)


def statements_of(tokens: list[Token], text: str, path: str, as_written: Collection[str] = ()) -> list[exp.Expr]:
    """A call of a name that is to stay `as_written` is Anonymous, whatever sqlglot knows by that name."""
    names = {*as_written, *_MISREAD}
    for token, following in pairwise(tokens):
        is_call = following.token_type == TokenType.L_PAREN and token.token_type != TokenType.STRING
        if is_call and token.text.lower() in names:
            token.text, token.token_type = _MARK + token.text, TokenType.VAR
    with _as_problems(path):
        parsed = Dialect.get_or_raise(DIALECT).parser().parse(tokens, text)
    statements = [each for each in parsed if each is not None and not isinstance(each, exp.Semicolon)]
    for node in (node for each in statements for node in each.find_all(exp.Anonymous, exp.Identifier)):
        node.set("this", node.this.removeprefix(_MARK) if isinstance(node.this, str) else node.this)
    return statements


@contextmanager
def _as_problems(path: str) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        message = f"cannot parse the SQL near '{first.get('highlight', '')}'."
        raise ProjectError(Problem(path, first.get("line"), message)) from None
    except RecursionError:
        raise ProjectError(Problem(path, None, "the SQL nests too deeply to be read. Use `with` steps.")) from None
    except SqlglotError:
        raise ProjectError(Problem(path, None, "a quote or a comment is not closed.")) from None
