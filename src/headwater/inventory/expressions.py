"""Works out an expression from literals and known names. Nothing of the file is run, imported or opened."""

import ast
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from headwater.inventory.values import (
    Branches,
    Class,
    Foreign,
    Function,
    Made,
    Method,
    Module,
    Partial,
    Place,
    Scope,
    Unknown,
    reads_clock,
)

MAX_LENGTH = 100_000
"""Of a text or a list that a file computes."""
PLAIN = (str, int, float, bool, type(None), list, tuple, dict)
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.USub: operator.neg,
}


class TooMuchWork(Exception):
    pass


def is_plain(value: Any, depth: int = 6) -> bool:
    """Tells whether all of it is known data."""
    if isinstance(value, dict):
        return "**" not in value and is_plain([*value.items()], depth)
    if isinstance(value, list | tuple):
        return depth > 0 and all(is_plain(each, depth - 1) for each in value)
    return isinstance(value, PLAIN)


def truth(value: Any) -> bool | None:
    return None if isinstance(value, Unknown | Foreign | Method) or type(value) is Made else bool(value)


def items_of(value: Any) -> list[Any]:
    """One unknown item stands for those of something unknown, so that a loop over it is still read once."""
    if isinstance(value, list | tuple | str):
        return list(value)
    if isinstance(value, Class) and value.is_enum:
        return [each for each in value.members.values() if isinstance(each, Made)]
    if isinstance(value, dict):
        return [value[each] if each == "**" else each for each in value]
    return [Unknown(value.source if isinstance(value, Unknown) else "an item")]


def has_wide_format(template: object) -> bool:
    return isinstance(template, str) and bool(re.search(r"\d{5}|%\W*\*|{[^}]*{", template))


class Expressions(ABC):
    file: str
    steps_left: int
    branches: Branches

    @abstractmethod
    def call(self, node: ast.Call, scope: Scope) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None: ...

    @abstractmethod
    def member(self, module: Module, name: str) -> Any: ...

    @abstractmethod
    def enter(self, function: Function, args: list[Any], kwargs: dict[str, Any], **extra: Any) -> Any: ...

    def place(self, node: ast.expr | ast.stmt) -> Place:
        return Place(self.file, node.lineno)

    def unknown(self, node: ast.AST, *parts: Any) -> Unknown:
        return Unknown(ast.unparse(node)[:80], reads_clock(list(parts)))

    @contextmanager
    def in_branch(self, choice: object, branch: int) -> Iterator[None]:
        outer, self.branches = self.branches, {**self.branches, choice: branch}
        try:
            yield
        finally:
            self.branches = outer

    def spend(self, steps: int = 1) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooMuchWork

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self.spend()
        try:
            found = self._value(node, scope)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return self.unknown(node)
        return self.unknown(node) if isinstance(found, str | list | tuple) and len(found) > MAX_LENGTH else found

    def values(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        found = []
        for each in nodes:
            found += (
                items_of(self.value(each.value, scope)) if isinstance(each, ast.Starred) else [self.value(each, scope)]
            )
        return found

    def mapping(self, pairs: list[tuple[Any, ast.expr]], scope: Scope) -> dict[Any, Any]:
        """A key of `...` unpacks its value. What is not known goes under `**`."""
        found: dict[Any, Any] = {}
        for key, node in pairs:
            value = self.value(node, scope)
            if key is ... and isinstance(value, dict):
                found |= value
            else:
                found |= {key: value} if key is not ... and is_plain(key) else {"**": self.unknown(node)}
        return found

    def function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope) -> Function:
        named = [*node.args.posonlyargs, *node.args.args]
        pairs = [
            *zip(named[len(named) - len(node.args.defaults) :], node.args.defaults, strict=True),
            *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
        ]
        return Function(node, scope, self.file, {each.arg: self.value(given, scope) for each, given in pairs if given})

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return scope[node.id] if node.id in scope else Foreign(node.id)
            case ast.List() | ast.Set():
                return self.values(node.elts, scope)
            case ast.Tuple():
                return tuple(self.values(node.elts, scope))
            case ast.Dict():
                keys = (self.value(each, scope) if each else ... for each in node.keys)
                return self.mapping(list(zip(keys, node.values, strict=True)), scope)
            case ast.JoinedStr():
                parts = self.values(node.values, scope)
                return "".join(parts) if is_plain(parts) else self.unknown(node, parts)
            case ast.FormattedValue():
                value, spec = self.value(node.value, scope), self.value(node.format_spec or ast.Constant(""), scope)
                if not is_plain([value, spec]) or has_wide_format(spec):
                    return self.unknown(node, value)
                return format(repr(value) if node.conversion == ord("r") else value, spec)
            case ast.Attribute():
                return self._attribute(self.value(node.value, scope), node)
            case ast.Subscript():
                owner, key = self.value(node.value, scope), self.value(node.slice, scope)
                return owner[key] if isinstance(owner, str | list | tuple | dict) else self.unknown(node, owner)
            case ast.Slice():
                return slice(*(each and self.value(each, scope) for each in (node.lower, node.upper, node.step)))
            case ast.BinOp():
                return self._binary(node, self.value(node.left, scope), self.value(node.right, scope))
            case ast.UnaryOp(op=ast.Not()):
                is_true = truth(self.value(node.operand, scope))
                return self.unknown(node) if is_true is None else not is_true
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self.value(node.operand, scope))
            case ast.Compare():
                sides = self.values([node.left, *node.comparators], scope)
                is_none_test = sides[-1] is None and not isinstance(sides[0], Unknown | Foreign | Method)
                is_key_test = isinstance(sides[-1], dict) and is_plain([sides[0], *sides[-1]]) and "**" not in sides[-1]
                if is_plain(sides) or is_none_test or is_key_test:
                    return all(_OPERATORS[type(op)](*pair) for op, pair in zip(node.ops, pairwise(sides), strict=True))
            case ast.BoolOp():
                for each in node.values[:-1]:
                    if (is_true := truth(value := self.value(each, scope))) is None:
                        return self.unknown(node, self.values(node.values, scope))
                    if is_true == isinstance(node.op, ast.Or):
                        return value
                return self.value(node.values[-1], scope)
            case ast.IfExp():
                if (is_true := truth(self.value(node.test, scope))) is not None:
                    return self.value(node.body if is_true else node.orelse, scope)
                return self.unknown(node, list(self._either_side(node, scope)))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                return [self.value(node.elt, inner) for inner in self._turns(node.generators, scope.new_child())]
            case ast.DictComp():
                found: dict[Any, Any] = {}
                for inner in self._turns(node.generators, scope.new_child()):
                    found |= self.mapping([(self.value(node.key, inner), node.value)], inner)
                return found
            case ast.NamedExpr():
                self.assign(node.target, value := self.value(node.value, scope), scope)
                return value
            case ast.Lambda():
                return self.function(node, scope)
            case ast.Call():
                return self.call(node, scope)
        return self.unknown(node)

    def _either_side(self, node: ast.IfExp, scope: Scope) -> Iterator[Any]:
        choice = object()
        for at, side in enumerate((node.body, node.orelse)):
            with self.in_branch(choice, at):
                yield self.value(side, scope)

    def _attribute(self, owner: Any, node: ast.Attribute) -> Any:
        match owner:
            case Foreign():
                return Foreign(f"{owner.name}.{node.attr}")
            case Module():
                return self.member(owner, node.attr)
            case Made() if node.attr in owner.kwargs:
                return owner.kwargs[node.attr]
            case Unknown():
                return self.unknown(node, owner)
        kind = owner.kind if isinstance(owner, Made) else owner
        for each in kind.lineage() if isinstance(kind, Class) else ():
            if node.attr in each.members:
                return self._bound(each.members[node.attr], owner, kind)
        return Method(owner, node.attr)

    def _bound(self, member: Any, owner: Any, kind: Any) -> Any:
        if not isinstance(member, Function) or member.binding == "staticmethod":
            return member
        if member.binding == "classmethod":
            return Partial(member, [kind])
        if owner is kind:
            return member
        return self.enter(member, [owner], {}) if member.binding == "property" else Partial(member, [owner])

    def _binary(self, node: ast.BinOp, left: Any, right: Any) -> Any:
        if isinstance(node.op, ast.BitOr | ast.BitAnd) and not isinstance(left, PLAIN):
            return Made(Foreign("AssetAny"), [left, right], {}, self.place(node))
        if isinstance(node.op, ast.RShift | ast.LShift):
            return right
        if isinstance(node.op, ast.Mult):
            is_safe = all(isinstance(each, int | float) and abs(each) < 2**32 for each in (left, right))
        else:
            is_safe = not isinstance(node.op, ast.Mod) or (is_plain(right) and not has_wide_format(left))
        if is_safe and isinstance(left, PLAIN) and isinstance(right, PLAIN):
            return _OPERATORS[type(node.op)](left, right)
        return self.unknown(node, left, right)

    def _turns(self, loops: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        for item in items_of(self.value(loops[0].iter, scope)):
            self.assign(loops[0].target, item, scope)
            if all(truth(self.value(each, scope)) is not False for each in loops[0].ifs):
                yield from self._turns(loops[1:], scope) if loops[1:] else [scope]
