"""include/sql/macros/*.sql: `create macro dollars(cents) as cents / 100;`.

A call is replaced by the macro's body before a model is parsed, so engines, lineage and code hashes see plain SQL.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from headwater.errors import Problem, ProjectError, count, suggest
from headwater.sql.included import Included
from headwater.sql.queries import DIALECT
from headwater.sql.sql_text import Piece, SqlText
from headwater.sql.syntax import statements_of, tokens_of

FOLDER = "include/sql/macros"
_MOST_CHARACTERS = 500_000
_HEAD = re.compile(r"create (?:or replace )?(?:temp |temporary )?(?:macro|function) ([a-z_]\w*) \(")
_FORM = "write a macro like `create macro dollars(cents) as cents / 100;`."
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_NAMING = (TokenType.COLON_EQ, TokenType.FARROW)


def find_macros(text: str, path: str) -> Iterator[Included | Problem]:
    """Only their names are read, so that a mistake in one takes out no model but those that call it."""
    runs = groupby(tokens_of(SqlText.of_file(text, path)), key=lambda token: token.token_type == TokenType.SEMICOLON)
    for tokens in (list(run) for is_end, run in runs if not is_end):
        if head := _HEAD.match(" ".join(token.text.lower() for token in tokens[:7])):
            yield Included(head[1], path, tokens[0].line, text[tokens[0].start : tokens[-1].end + 1])
        else:
            yield Problem(path, tokens[0].line, _FORM)


def mentioned_in(text: str, macros: Mapping[str, Included]) -> tuple[Included, ...]:
    """Returns all that it may call, however indirectly. It goes by words, and so needs no parsing."""
    found: dict[str, Included] = {}
    texts = [text] if macros else []
    for each in texts:
        for name in sorted(macros.keys() & set(re.findall(r"\w+", each.lower())) - found.keys()):
            found[name] = macros[name]
            texts.append(macros[name].text)
    return tuple(found.values())


@dataclass(frozen=True)
class _Argument:
    """An argument of a call, or a parameter of a macro. One that is written `name := value` has a name."""

    name: str | None
    sql: SqlText


@dataclass(frozen=True)
class _Definition:
    defaults: dict[str, SqlText | None]
    """By parameter."""
    body: SqlText
    tree: exp.Expr
    is_table: bool

    def uses(self) -> list[exp.Column]:
        """Finds the uses of its parameters."""
        return [each for each in _free_columns(self.tree) if each.parts[0].name.lower() in self.defaults]


@dataclass
class Macros:
    known: Mapping[str, Included]
    _definitions: dict[str, _Definition] = field(default_factory=dict)

    def written_out(self, sql: SqlText) -> SqlText:
        """Writes out the outermost calls first, and then those that they bring, until there are none."""
        while self.known and (calls := self._calls(*statements_of(sql, self.known), into_arguments=False)):
            tokens = tokens_of(sql)
            at = {token.start: number for number, token in enumerate(tokens)}
            sql = sql.replacing(self._in_place_of(call, sql, tokens[at[call.meta["start"]] :]) for call in calls)
            if len(sql.text) > _MOST_CHARACTERS:
                message = f"with its macros written out, this has over {_MOST_CHARACTERS:,} characters."
                raise ProjectError(sql.place(0).problem(message))
        return sql

    def define(self, name: str, callers: tuple[str, ...] = ()) -> _Definition:
        macro = self.known[name]
        if name in callers:
            circle = " -> ".join([*callers[callers.index(name) :], name])
            raise ProjectError(Problem(macro.path, macro.line, f"these macros call each other in a circle: {circle}."))
        if macro.twin:
            raise ProjectError(Problem(macro.path, macro.line, f"{macro.twin} has a macro {name} too. Rename one."))
        if name not in self._definitions:
            definition = self._parse(macro)
            defaults = [self._tree(each) for each in definition.defaults.values() if each]
            for call in self._calls(definition.tree, *defaults, into_arguments=True):
                self.define(call.name.lower(), (*callers, name))
            self._definitions[name] = definition
        return self._definitions[name]

    def _calls(self, *trees: exp.Expr, into_arguments: bool) -> list[exp.Expr]:
        def is_call(node: exp.Expr) -> bool:
            return isinstance(node, exp.Anonymous) and node.name.lower() in self.known

        return [
            node for tree in trees for node in tree.walk(prune=None if into_arguments else is_call) if is_call(node)
        ]

    def _tree(self, sql: SqlText) -> exp.Expr:
        [tree] = statements_of(sql, self.known)
        return tree

    def _parse(self, macro: Included) -> _Definition:
        sql = SqlText.of_file(macro.text, macro.path, macro.line)
        tokens = tokens_of(sql)
        start = next(at for at, token in enumerate(tokens) if token.token_type == TokenType.L_PAREN)
        parameters, end = _arguments(sql, tokens[start:])
        rest = [token for token in tokens if token.start >= end]
        is_table = [token.token_type for token in rest[:2]] == [TokenType.ALIAS, TokenType.TABLE]
        if not rest[1 + is_table :] or rest[0].token_type != TokenType.ALIAS:
            raise ProjectError(Problem(macro.path, macro.line, _FORM))
        if not all(each.name or each.sql.text.isidentifier() for each in parameters):
            raise ProjectError(Problem(macro.path, macro.line, "a parameter is a name, or `name := default`."))
        defaults = {each.name or each.sql.text.lower(): each.sql if each.name else None for each in parameters}
        body = sql.between(rest[1 + is_table].start, len(sql.text))
        tree = self._tree(body)
        for column in (each for each in _free_columns(tree) if not each.find_ancestor(exp.Query)):
            if (name := column.parts[0]).name.lower() not in defaults:
                message = f"{macro.name} has no parameter '{name.name}'.{suggest(name.name, defaults)}"
                raise ProjectError(body.place(name.meta.get("start", 0)).problem(message))
        return _Definition(defaults, body, tree, is_table)

    def _in_place_of(self, call: exp.Expr, sql: SqlText, tokens: list[Token]) -> tuple[int, int, SqlText]:
        name, place = call.name.lower(), sql.place(tokens[0].start)
        definition, table = self.define(name), call.parent if isinstance(call.parent, exp.Table) else None
        if definition.is_table != (table is not None):
            what = "a table. Call it after `from`" if definition.is_table else "a value, and no table"
            raise ProjectError(place.problem(f"the macro {name} gives {what}."))
        if isinstance(call.parent, exp.Dot) and call.arg_key == "expression":
            raise ProjectError(place.problem(f"call a macro like {name}(x), and not like x.{name}()."))
        given, end = _arguments(sql, tokens[1:])
        arguments = _by_parameter(name, definition, given, place)
        trees = {parameter: self._tree(each) for parameter, each in arguments.items()}
        spans = []
        for use in definition.uses():
            parameter = use.parts[0].name.lower()
            if column := _captured(trees[parameter], use):
                advice = "Put its table in front, under an alias that the macro does not use."
                why = f"`{column.sql(DIALECT)}` could mean a column of the macro's own"
                raise ProjectError(place.problem(f"inside the macro {name}, {why}. {advice}"))
            value = _as_operand(arguments[parameter], trees[parameter], use)
            if isinstance(use.parent, exp.Select) and use.arg_key == "expressions":
                value = value.enclosed(f" as {use.parts[-1].sql(DIALECT)}" if not use.table else "")
            spans.append((use.parts[0].meta["start"], use.parts[0].meta["end"] + 1, value))
        body = definition.body.called_from(place.called_from or (place.path, place.line)).replacing(spans)
        if table is not None:
            return tokens[0].start, end, body.enclosed("" if table.alias else f" as {name}")
        return tokens[0].start, end, _as_operand(body, definition.tree, call)


def _arguments(sql: SqlText, tokens: list[Token]) -> tuple[list[_Argument], int]:
    """Returns the arguments inside the parenthesis that the tokens start with, and where it closes."""
    groups: list[list[Token]] = [[]]
    depth = 0
    for token in tokens[1:]:
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        if depth < 0:
            return [_argument(sql, each) for each in groups if each], token.end + 1
        if token.token_type == TokenType.COMMA and not depth:
            groups.append([])
        else:
            groups[-1].append(token)
    raise ProjectError(sql.place(tokens[0].start).problem("this parenthesis is not closed."))


def _argument(sql: SqlText, tokens: list[Token]) -> _Argument:
    is_named = len(tokens) > 2 and tokens[1].token_type in _NAMING
    value = tokens[2:] if is_named else tokens
    return _Argument(tokens[0].text.lower() if is_named else None, sql.between(value[0].start, value[-1].end + 1))


def _by_parameter(name: str, definition: _Definition, given: list[_Argument], call: Piece) -> dict[str, SqlText]:
    parameters = definition.defaults
    found = dict(zip(parameters, (each.sql for each in given if not each.name), strict=False))
    for parameter, sql in ((each.name, each.sql) for each in given if each.name):
        if parameter not in parameters:
            raise ProjectError(call.problem(f"{name} has no parameter '{parameter}'.{suggest(parameter, parameters)}"))
        found[parameter] = sql
    caller = call.called_from or (call.path, call.line)
    arguments = {each: default.called_from(caller) for each, default in parameters.items() if default} | found
    if len(found) != len(given) or len(arguments) != len(parameters):
        takes = count(len(parameters), "argument", "arguments")
        raise ProjectError(call.problem(f"the macro {name}({', '.join(parameters)}) takes {takes}."))
    return arguments


def _as_operand(sql: SqlText, tree: exp.Expr, place: exp.Expr) -> SqlText:
    """Puts it in parentheses unless it is one operand anyway, since some places take nothing else."""
    tokens = tokens_of(sql)
    if tree.unnest().is_int and isinstance(place.parent, exp.Ordered | exp.Group | exp.Tuple):
        return sql.enclosed(" + 0")  # or it would be a column's position
    is_call = tokens[1:] and tokens[1].token_type == TokenType.L_PAREN and isinstance(tree, exp.Func)
    is_one_call = is_call and _arguments(sql, tokens[1:])[1] == len(sql.text)
    return sql if len(tokens) == 1 or isinstance(tree, exp.Column) or is_one_call else sql.enclosed()


def _variables_around(node: exp.Expr) -> set[str]:
    """Returns the variables of the lambdas and list comprehensions that it is in.

    The list that one goes through is outside it.
    """
    found: set[str] = set()
    while around := node.parent:
        if isinstance(around, exp.Lambda):
            found.update(each.name.lower() for each in around.expressions)
        elif isinstance(around, exp.Comprehension) and node.arg_key != "iterator":
            found.update(each.name.lower() for each in (around.expression, around.args.get("position")) if each)
        node = around
    return found


def _free_columns(tree: exp.Expr) -> list[exp.Column]:
    return [each for each in tree.find_all(exp.Column) if each.parts[0].name.lower() not in _variables_around(each)]


def _captured(argument: exp.Expr, use: exp.Expr) -> exp.Column | None:
    """Finds a column of the argument that would mean another in that place.

    DuckDB's own macros take the other silently.
    """
    aliases: set[str] = set()
    variables, around = _variables_around(use), use.parent
    while around is not None:
        if isinstance(around, exp.Select) and around.args.get("from_"):
            sources = around.find_all(exp.Table, exp.Subquery, exp.Unnest, exp.Values)
            aliases.update(["", *(each.alias_or_name.lower() for each in sources)])
        around = around.parent
    columns = argument.find_all(exp.Column)
    return next((c for c in columns if c.table.lower() in aliases or c.parts[0].name.lower() in variables), None)
