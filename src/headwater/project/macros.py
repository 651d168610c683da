"""include/sql/macros/*.sql: `create macro dollars(cents) as cents / 100;`.

A call is replaced by the macro's body while a model is parsed, so engines, lineage and code hashes see plain SQL.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from headwater.errors import Problem, ProjectError, count, suggest
from headwater.project.included import Included
from headwater.project.outlines import remembered
from headwater.project.queries import DIALECT, line_of, problem_at
from headwater.project.syntax import statements_of, tokens_of

FOLDER = "include/sql/macros"
_MOST_NODES = 200_000
_HEAD = re.compile(r"create (?:or replace )?(?:temp |temporary )?(?:macro|function) ([a-z_]\w*) \(")
_FORM = "write a macro like `create macro dollars(cents) as cents / 100;`."
_NESTING = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}


def find_macros(text: str, path: str) -> Iterator[Included | Problem]:
    """Only their names are read, so that a mistake in one takes out no model but those that call it."""
    runs = groupby(tokens_of(text, path), key=lambda token: token.token_type == TokenType.SEMICOLON)
    for tokens in (list(run) for is_end, run in runs if not is_end):
        if head := _HEAD.match(" ".join(token.text.lower() for token in tokens[:7])):
            yield Included(head[1], path, tokens[0].line, text[tokens[0].start : tokens[-1].end + 1])
        else:
            yield Problem(path, tokens[0].line, _FORM)


def mentioned_in(text: str, macros: Mapping[str, Included]) -> tuple[Included, ...]:
    """All that it may call, however indirectly. It goes by words, and so needs no parsing."""
    found: dict[str, Included] = {}
    texts = [text] if macros else []
    for each in texts:
        for name in sorted(macros.keys() & set(re.findall(r"\w+", each.lower())) - found.keys()):
            found[name] = macros[name]
            texts.append(macros[name].text)
    return tuple(found.values())


def require_sound(macro: Included, macros: Mapping[str, Included]) -> None:
    """Whether or not a model calls it."""

    def parse() -> bool:
        return bool(Expansion(macro.path, macros).define(macro.name))

    remembered(bool, mentioned_in(macro.text, macros), parse)


@dataclass(frozen=True)
class _Definition:
    parameters: dict[str, exp.Expr | None]
    """With their defaults."""
    body: exp.Expr
    is_table: bool


@dataclass
class Expansion:
    """Of the calls in one statement."""

    path: str
    macros: Mapping[str, Included]
    definitions: dict[str, _Definition] = field(default_factory=dict)
    """Each after those that it calls."""
    _nodes: int = 0

    def of(self, tree: exp.Expr) -> exp.Expr:
        return tree.transform(self._expanded, copy=False) if self.macros else tree

    def define(self, name: str, callers: tuple[str, ...] = ()) -> _Definition:
        macro = self.macros[name]
        if name in callers:
            circle = " -> ".join([*callers[callers.index(name) :], name])
            raise ProjectError(Problem(macro.path, macro.line, f"these macros call each other in a circle: {circle}."))
        if macro.twin:
            raise ProjectError(Problem(macro.path, macro.line, f"{macro.twin} has a macro {name} too. Rename one."))
        if name not in self.definitions:
            definition = _parse(macro, self.macros)
            for part in filter(None, [definition.body, *definition.parameters.values()]):
                for call in filter(self._is_call, part.walk()):
                    self.define(call.name.lower(), (*callers, name))
            self.definitions[name] = definition
        return self.definitions[name]

    def _is_call(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Anonymous) and node.name.lower() in self.macros

    def _expanded(self, node: exp.Expr) -> exp.Expr:
        call = node.this if isinstance(node, exp.Table) else node
        if not self._is_call(call):
            return node
        macro = self.macros[call.name.lower()]
        definition = self.define(macro.name)
        if definition.is_table != isinstance(node, exp.Table):
            what = "a table. Call it after `from`" if definition.is_table else "a value, and no table"
            raise self._mistake(call, f"the macro {macro.name} gives {what}.")
        body = self.of(self._filled_in(call, macro, definition))
        if not definition.is_table:
            return _enclosed(body)
        alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(macro.name))
        return exp.Subquery(this=body, alias=alias, pivots=node.args.get("pivots"), joins=node.args.get("joins"))

    def _filled_in(self, call: exp.Expr, macro: Included, definition: _Definition) -> exp.Expr:
        arguments, body, line = self._arguments(call, macro.name, definition), definition.body.copy(), line_of(call)
        for node in body.walk():
            node.meta["line"] = line
        holder = exp.Paren(this=body)
        for use in [each for each in body.find_all(exp.Column) if not each.table and each.name.lower() in arguments]:
            argument = arguments[use.name.lower()]
            if column := _captured(argument, use):
                raise self._mistake(
                    call,
                    f"inside the macro {macro.name}, `{column.sql(DIALECT)}` could mean a column of the macro's own. "
                    "Put its table in front, under an alias that the macro does not use.",
                )
            is_output = isinstance(use.parent, exp.Select) and use.arg_key == "expressions"
            value = _enclosed(argument.copy())
            use.replace(exp.Alias(this=value, alias=use.this) if is_output else value)
        self._nodes += sum(1 for _ in holder.walk())
        if self._nodes > _MOST_NODES:
            raise self._mistake(call, f"with its macros written out, this has over {_MOST_NODES:,} parts.")
        return holder.this.pop()  # type: ignore[no-any-return]

    def _arguments(self, call: exp.Expr, name: str, definition: _Definition) -> dict[str, exp.Expr]:
        parameters = definition.parameters
        by_place = [each for each in call.expressions if not isinstance(each, exp.PropertyEQ | exp.Kwarg)]
        given = dict(zip(parameters, by_place, strict=False))
        for each in (each for each in call.expressions if isinstance(each, exp.PropertyEQ | exp.Kwarg)):
            if (parameter := each.name.lower()) not in parameters:
                raise self._mistake(call, f"{name} has no parameter '{parameter}'.{suggest(parameter, parameters)}")
            given[parameter] = each.expression
        arguments = {each: default for each, default in parameters.items() if default} | given
        if len(given) != len(call.expressions) or len(arguments) != len(parameters):
            takes = count(len(parameters), "argument", "arguments")
            raise self._mistake(call, f"the macro {name}({', '.join(parameters)}) takes {takes}.")
        return arguments

    def _mistake(self, call: exp.Expr, message: str) -> ProjectError:
        return ProjectError(problem_at(call, self.path, message))


def _parse(macro: Included, names: Iterable[str]) -> _Definition:
    text, wrong_form = macro.in_place, ProjectError(Problem(macro.path, macro.line, _FORM))

    def parsed(some: list[Token]) -> exp.Expr:
        found = statements_of(some, text, macro.path, list(names))
        if len(found) != 1:
            raise wrong_form
        return found[0]

    tokens = tokens_of(text, macro.path)
    start = next(at for at, token in enumerate(tokens) if token.token_type == TokenType.L_PAREN)
    depths = accumulate(_NESTING.get(token.token_type, 0) for token in tokens[start:])
    end = next((at + 1 for at, depth in enumerate(depths, start) if not depth), len(tokens))
    words = [token.token_type for token in tokens[end : end + 2]]
    if words[:1] != [TokenType.ALIAS]:
        raise wrong_form
    is_table = words[1:] == [TokenType.TABLE]
    head, body = parsed(tokens[start - 1 : end]), parsed(tokens[end + 1 + is_table :])
    if isinstance(body, exp.Alias) or (is_table and not isinstance(body, exp.Query)):
        raise wrong_form

    parameters: dict[str, exp.Expr | None] = {}
    for each in head.expressions:
        if not isinstance(each, exp.Column | exp.PropertyEQ):
            raise ProjectError(Problem(macro.path, macro.line, "a parameter is a name, or `name := default`."))
        parameters[each.name.lower()] = each.args.get("expression")
    places = [(node, line_of(node) or macro.line) for node in body.walk()]
    for node, line in places:
        node.meta["macro"] = [macro.path, line]
    return _Definition(parameters, body, is_table)


def _enclosed(node: exp.Expr) -> exp.Expr:
    """So that it stays one operand. A literal or a call stays bare, since some places take nothing else."""
    if isinstance(node, exp.Select | exp.SetOperation):
        return exp.Subquery(this=node)
    is_loose = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg | exp.BitwiseNot | exp.AtTimeZone)
    return exp.Paren(this=node) if is_loose else node


def _captured(argument: exp.Expr, use: exp.Expr) -> exp.Column | None:
    """A column of the argument that would mean another in that place. DuckDB's own macros take the other silently."""
    aliases: set[str] = set()
    variables: set[str] = set()
    around = use.parent
    while around is not None:
        if isinstance(around, exp.Lambda):
            variables.update(each.name.lower() for each in around.expressions)
        elif isinstance(around, exp.Select) and around.args.get("from_"):
            sources = around.find_all(exp.Table, exp.Subquery, exp.Unnest, exp.Values)
            aliases.update(["", *(each.alias_or_name.lower() for each in sources)])
        around = around.parent
    columns = argument.find_all(exp.Column)
    return next((c for c in columns if c.table.lower() in aliases or c.parts[0].name.lower() in variables), None)
