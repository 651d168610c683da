"""Follows a file's statements: its imports within the folder, its loops, and its own functions."""

import ast
from abc import abstractmethod
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from headwater.inventory.expressions import Expressions, TooMuchWork, is_plain, items_of, truth
from headwater.inventory.values import Class, Foreign, Function, Made, Module, Place, Scope, Unknown

MAX_BYTES = 2 * 2**20
MAX_STEPS = 1_000_000


class _Leave(Exception):
    def __init__(self, by: ast.stmt, value: Any = None) -> None:
        self.by, self.value = by, value


class Statements(Expressions):
    def __init__(self, root: Path) -> None:
        self.root, self.file, self.steps_left = root, "", 0
        self.trees: dict[str, ast.Module] = {}
        self.unresolved: dict[tuple[Place, str], None] = {}
        self.within: list[Any] = []
        """What the enclosing `with` blocks entered."""
        self.entered: set[ast.AST] = set()
        self.branches = {}
        self._modules: dict[str, Module] = {}

    @abstractmethod
    def decorate(self, decorator: Any, function: Any, node: ast.expr) -> Any: ...

    def give_up(self, place: Place, message: str) -> None:
        self.unresolved[place, message] = None

    def read(self, file: str) -> Module:
        if file in self._modules:
            return self._modules[file]
        module = self._modules[file] = Module(file, ChainMap({"__name__": PurePosixPath(file).stem, "__file__": file}))
        outer = self.steps_left, self.within, self.branches
        self.steps_left, self.within, self.branches = MAX_STEPS, [], {}  # Airflow reads it, whoever imports it
        try:
            if (self.root / file).stat().st_size > MAX_BYTES:
                raise TooMuchWork
            self.trees[file] = ast.parse((self.root / file).read_bytes())
            with self._in_file(file):
                self._run(self.trees[file].body, module.scope)
        except SyntaxError as error:
            self.give_up(Place(file, error.lineno or 1), f"it is not valid Python here: {error.msg}.")
        except (OSError, ValueError) as error:
            self.give_up(Place(file, 1), f"it cannot be read: {error}.")
        except (TooMuchWork, RecursionError, MemoryError):
            limits = f"{MAX_BYTES // 2**20} MB, {MAX_STEPS:,} steps or Python's depth of nesting"
            self.give_up(Place(file, 1), f"it was not read to its end, since it goes beyond {limits}.")
        except _Leave:
            pass
        self.steps_left, self.within, self.branches = outer
        return module

    def member(self, module: Module, name: str) -> Any:
        if name in module.scope:
            return module.scope[name]
        return self._module_at(PurePosixPath(module.file).parent / name) or Unknown(name)

    def enter(self, function: Function, args: list[Any], kwargs: dict[str, Any], **extra: Any) -> Any:
        node, kwargs = function.node, dict(kwargs)
        self.entered.add(node)
        named = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        given = dict(zip(named, args, strict=False))
        for name in (*named[len(args) :], *(each.arg for each in node.args.kwonlyargs)):
            missing = kwargs.get("**") or function.defaults.get(name, Unknown(name))
            given[name] = kwargs.pop(name, missing)
        given |= {node.args.vararg.arg: args[len(named) :]} if node.args.vararg else {}
        given |= {node.args.kwarg.arg: kwargs} if node.args.kwarg else {}
        scope = function.scope.new_child(given | extra)
        with self._in_file(function.file):
            if isinstance(node, ast.Lambda):
                return self.value(node.body, scope)
            try:
                self._run(node.body, scope)
            except _Leave as leave:
                return self._either([*scope.maps[0].get(" returns", []), leave.value], node.name)
            return self._either([*scope.maps[0].get(" returns", []), None], node.name)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name():
                scope[target.id] = value
            case ast.Tuple() | ast.List():
                fits = isinstance(value, list | tuple) and len(value) == len(target.elts)
                for at, each in enumerate(target.elts):
                    self.assign(each, value[at] if fits else self.unknown(each), scope)
            case ast.Subscript() if isinstance(owner := self.value(target.value, scope), dict):
                key = self.value(target.slice, scope)
                if owner is scope.maps[-1] and isinstance(value, Unknown):
                    self.give_up(self.place(target), f"{value.source} may be a DAG, and is known only when it runs.")
                elif self.branches and isinstance(key, str | int) and key in owner:
                    value = self._either([owner[key], value], ast.unparse(target))
                owner |= {key: value} if isinstance(key, str | int) else {"**": self.unknown(target)}
            case ast.Attribute() if isinstance(owner := self.value(target.value, scope), Made):
                owner.kwargs[target.attr] = value

    @contextmanager
    def _in_file(self, file: str) -> Iterator[None]:
        outer, self.file = (self.file, self.branches), file
        try:
            yield
        finally:
            self.file, self.branches = outer

    @contextmanager
    def inside(self, *entered: Any) -> Iterator[None]:
        outer, self.within = self.within, [*self.within, *entered]
        try:
            yield
        finally:
            self.within = outer

    def _run(self, body: list[ast.stmt], scope: Scope) -> None:
        for node in body:
            self.spend()
            self._statement(node, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Expr():
                self.value(node.value, scope)
            case ast.Assign():
                value = self.value(node.value, scope)
                for target in node.targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign() if node.value:
                self.assign(node.target, self.value(node.value, scope), scope)
            case ast.AugAssign():
                combined = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
                self.assign(node.target, self.value(combined, scope), scope)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope[node.name] = self.function(node, scope)
                for each in reversed(node.decorator_list):
                    scope[node.name] = self.decorate(self.value(each, scope), scope[node.name], each)
            case ast.ClassDef():
                scope[node.name] = self._class(node, scope)
            case ast.With():
                entered = [self.value(each.context_expr, scope) for each in node.items]
                for item, value in zip(node.items, entered, strict=True):
                    self.assign(item.optional_vars or ast.Name("_"), value, scope)
                with self.inside(*entered):
                    self._run(node.body, scope)
            case ast.For():
                self._loop(node, scope)
            case ast.If() if (is_true := truth(self.value(node.test, scope))) is not None:
                self._run(node.body if is_true else node.orelse, scope)
            case ast.If():
                self._any_of([node.body, node.orelse], scope)
            case ast.While():
                for name in ast.walk(node):  # it is read once, and its variables stand for those of any turn
                    if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                        scope[name.id] = Unknown(name.id)
                self._any_of([node.body, []], scope)
            case ast.Match():
                self._any_of([each.body for each in node.cases], scope)
            case ast.Try():
                self._run([*node.body, *node.orelse, *node.finalbody], scope)
            case ast.Return():
                raise _Leave(node, node.value and self.value(node.value, scope))
            case ast.Break() | ast.Continue():
                raise _Leave(node)

    def _class(self, node: ast.ClassDef, scope: Scope) -> Class:
        self._run(node.body, inner := scope.new_child())
        fields = [ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign)]
        kind = Class(node.name, self.values(node.bases, scope), dict(inner.maps[0]), fields)
        for name, value in kind.members.items() if kind.is_enum else ():
            if not isinstance(value, Function):
                kind.members[name] = Made(
                    Foreign(kind.name), [], {"name": name, "value": value}, self.place(node), kind
                )
        return kind

    def _loop(self, node: ast.For, scope: Scope) -> None:
        for item in items_of(self.value(node.iter, scope)):
            self.assign(node.target, item, scope)
            try:
                self._run(node.body, scope)
            except _Leave as leave:
                if isinstance(leave.by, ast.Return):
                    raise
                if isinstance(leave.by, ast.Break):
                    return
        self._run(node.orelse, scope)

    def _any_of(self, branches: list[list[ast.stmt]], scope: Scope) -> None:
        """Reads them all. A name that they leave with different values is unknown afterwards."""
        own, ends, choice = scope.maps[0], [], object()
        before, returning = dict(own), []
        for at, branch in enumerate(branches):
            own.update(before)
            try:
                with self.in_branch(choice, at):
                    self._run(branch, scope)
            except _Leave as leave:
                if isinstance(leave.by, ast.Return):
                    before[" returns"] = own[" returns"] = [*own.get(" returns", []), leave.value]
                    returning.append(at)
            ends.append(dict(own))
        if len(going_on := [at for at in range(len(branches)) if at not in returning]) == 1:
            self.branches = {**self.branches, choice: going_on[0]}  # the rest of the function is that branch
        for name in own.keys() - {" returns"}:
            own[name] = self._either([each[name] for each in ends if name in each], name)

    def _either(self, values: list[Any], name: str) -> Any:
        first, *others = values
        is_same = all(each is first or (is_plain([each, first]) and each == first) for each in others)
        is_import = all(isinstance(each, Foreign) for each in values) and len({each.last for each in values}) == 1
        return first if is_same or is_import else self.unknown(ast.Name(name), values)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for each in node.names:
                name = each.name if each.asname else each.name.partition(".")[0]
                scope[each.asname or name] = self._find(name, 0) or Foreign(name)
            return
        module = self._find(node.module or "", node.level)
        for each in node.names:
            if each.name == "*":
                scope.update({name: v for name, v in module.scope.items() if name[0] != "_"} if module else {})
            else:
                found = self.member(module, each.name) if module else Foreign(f"{node.module}.{each.name}")
                scope[each.asname or each.name] = found

    def _find(self, name: str, level: int) -> Module | None:
        """Airflow has the folder on its import path, and people also put the folder's parent or a subfolder there."""
        path, here = PurePosixPath(*name.split(".")), PurePosixPath(self.file).parents
        if level:
            return self._module_at(here[level - 1] / path) if level <= len(here) else None
        if path.parts[0] == "airflow":
            return None
        below = [PurePosixPath(*path.parts[1:])] if path.parts[0] == self.root.name else []
        return next(filter(None, map(self._module_at, [path, here[0] / path, *below])), None)

    def _module_at(self, path: PurePosixPath) -> Module | None:
        for file in (f"{path}.py", str(path / "__init__.py")):
            if file != self.file and (self.root / file).is_file():
                return self.read(file)
        return Module(str(path / "__init__.py"), ChainMap()) if (self.root / path).is_dir() else None
