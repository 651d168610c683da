"""What a call in a DAG file makes: a DAG, a task, plain data, or something unknown."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

from headwater.inventory.expressions import MAX_LENGTH, has_wide_format, is_plain, items_of
from headwater.inventory.statements import Statements
from headwater.inventory.values import Class, Dag, Foreign, Function, Made, Method, Partial, Scope, Task, Unknown

_CLOCK = ("now", "utcnow", "today", "yesterday", "tomorrow", "days_ago")
_BINDINGS = ("classmethod", "staticmethod", "property", "cached_property")
_CHANGERS = ("append", "extend", "update", "setdefault", "pop")
_AS_LIST = {"add": "append", "discard": "remove", "update": "extend"}
"""A set is kept as a list."""
_METHODS: dict[type, tuple[str, ...]] = {
    str: (
        "format",
        "join",
        "lower",
        "upper",
        "title",
        "replace",
        "strip",
        "split",
        "startswith",
        "endswith",
        "removeprefix",
        "removesuffix",
    ),
    dict: ("get", "items", "keys", "values", "copy", "update", "setdefault", "pop"),
    list: ("append", "extend", "copy", "pop", "insert", "remove", "clear"),
}
_ON_ANY: dict[str, Callable[..., Any]] = {
    "dict": dict,
    "list": lambda items=(): items_of(items),
    "set": lambda items=(): items_of(items),
    "functools.partial": lambda callee, /, *args, **kwargs: Partial(callee, list(args), kwargs),
    "tuple": lambda items=(): tuple(items_of(items)),
    "enumerate": lambda items, start=0: list(enumerate(items, start)),
    "zip": lambda *lists, strict=False: list(zip(*lists, strict=False)),
    "reversed": lambda items: items[::-1],
    "itertools.pairwise": lambda items: list(pairwise(items)),
    "headwater.orchestration.new_files.cron_or_new_file": lambda cron, by_profile: cron,
    "copy.copy": lambda value: value.copy(),
    "copy.deepcopy": lambda value: value.copy(),
}
_ON_PLAIN: dict[str, Callable[..., Any]] = {
    "str": str,
    "int": int,
    "len": len,
    "sorted": sorted,
    "range": lambda *bounds: list(range(*bounds)[: MAX_LENGTH + 1]),
    "os.path.basename": lambda path: PurePosixPath(path).name,
    "os.path.splitext": lambda path: (str(PurePosixPath(path).with_suffix("")), PurePosixPath(path).suffix),
}


@dataclass(frozen=True)
class _Decorated:
    """A function under one of Airflow's decorators."""

    kind: str
    function: Function
    settings: Made


class Reader(Statements):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.dags: list[Dag] = []
        self.tasks: list[Task] = []
        self.reached: set[ast.AST] = set()

    def call(self, node: ast.Call, scope: Scope) -> Any:
        self.reached.add(node)
        callee, args = self.value(node.func, scope), self.values(node.args, scope)
        kwargs = self.mapping([(each.arg or ..., each.value) for each in node.keywords], scope)
        if callee == Foreign("globals"):
            return scope.maps[-1]
        if callee == Foreign("super"):
            return Method((scope[" bases"], scope[" own"]), "super")
        return self._call(callee, args, kwargs, node)

    def _call(self, callee: Any, args: list[Any], kwargs: dict[str, Any], node: ast.expr) -> Any:
        match callee:
            case Function():
                return self.enter(callee, args, kwargs)
            case Class():
                return self._instance(callee, args, kwargs, node)
            case Partial():
                return self._call(callee.callee, [*callee.args, *args], callee.kwargs | kwargs, node)
            case _Decorated():
                return self._call_decorated(callee, args, kwargs)
            case Method():
                return self._method(callee, args, kwargs, node)
            case Foreign():
                return self._foreign(callee, args, kwargs, node)
            case Made() if args and isinstance(args[0], Function):
                return self.decorate(callee, args[0], node)
        return self.unknown(node, callee, args)

    def _foreign(self, callee: Foreign, args: list[Any], kwargs: dict[str, Any], node: ast.expr) -> Any:
        name, place = callee.last, self.place(node)
        if name in _CLOCK:
            return Unknown(ast.unparse(node), reads_clock=True)
        if callee.name == "dataclasses.field" and kwargs.keys() & {"default", "default_factory"}:
            return kwargs["default"] if "default" in kwargs else self._call(kwargs["default_factory"], [], {}, node)
        if callee.name == "map":
            turns = zip(*map(items_of, args[1:]), strict=False)
            return [self._call(args[0], list(each), {}, node) for each in turns]
        if callee.name in _ON_ANY:
            return _ON_ANY[callee.name](*args, **kwargs)
        if callee.name in _ON_PLAIN:
            return _ON_PLAIN[callee.name](*args, **kwargs) if is_plain(args) else self.unknown(node, args)
        if callee.name.endswith("Path") and args == [self.file]:
            return Made(
                callee, [], {"stem": PurePosixPath(self.file).stem, "name": PurePosixPath(self.file).name}, place
            )
        if name in ("DAG", "DbtDag"):
            return self._dag(Made(callee, args[1:], {"dag_id": args[0], **kwargs} if args else kwargs, place))
        if maker := re.fullmatch(r"(.*(?:Operator|Sensor|Marker)(?:Async)?)(?:\.partial)?", callee.name):
            return self._task(Made(Foreign(maker[1]), args, kwargs, place))
        made = Made(callee, args, kwargs, place)
        if kwargs.keys() & {"external_dag_id", "trigger_dag_id", "outlets"} and not _is_airflow(callee):
            return self._task(made)
        if (
            _is_airflow(callee)
            or name == "asset"
            or name.startswith(("Asset", "Dataset"))
            or "time" in callee.name
            or "pendulum" in callee.name
        ):
            is_data = re.search(r"Variable|Connection|Hook|\bconf\b", callee.name)
            return self.unknown(node) if is_data else made
        if re.search(r"(?<![a-z])dag|Dag|DAG", name) and not callee.name.startswith("headwater."):
            self.give_up(place, f"{callee.name} is not in this folder, and may make DAGs or tasks.")
        return self.unknown(node, args, list(kwargs.values()))

    def _dag(self, made: Made) -> Dag:
        imports = (each.module or "" for each in self.trees[made.place.file].body if isinstance(each, ast.ImportFrom))
        is_new = any(each.startswith("airflow.sdk") for each in (*imports, made.maker.name))
        self.dags.append(
            Dag(made.maker, made.args, made.kwargs, made.place, is_airflow_3=is_new, branches=self.branches)
        )
        return self.dags[-1]

    def _task(self, made: Made) -> Task:
        around = [made.get("dag"), made.get("task_group"), *reversed(self.within)]
        kwargs, dag = made.kwargs, next((each for each in around if isinstance(each, Dag)), None)
        for group in (each for each in around if type(each) is Made):
            kwargs = (shared if isinstance(shared := group.get("default_args"), dict) else {}) | kwargs
        self.tasks.append(task := Task(made.maker, made.args, kwargs, made.place, dag=dag))
        if task.dag:
            task.dag.tasks.append(task)
        return task

    def _instance(self, kind: Class, args: list[Any], kwargs: dict[str, Any], node: ast.expr) -> Any:
        """For a subclass of an operator or of DAG, finds what it hands to its base.

        Of any other class, its attributes.
        """
        own, before = Made(Foreign(kind.name), [], {}, self.place(node), kind), (len(self.dags), len(self.tasks))
        self._initialise([kind], own, args, kwargs, node)
        made = [*self.dags[before[0] :], *self.tasks[before[1] :]]
        bases = {each.name for ancestor in kind.lineage() for each in ancestor.bases if isinstance(each, Foreign)}
        if not (found := next((each for each in made if each.maker.name in bases), None)):
            return own
        found.kwargs, found.place, found.kind = found.kwargs | own.kwargs, own.place, kind
        return found

    def _initialise(self, bases: list[Any], own: Made, args: list[Any], kwargs: dict[str, Any], node: ast.expr) -> None:
        for base in bases:
            if not isinstance(base, Class):
                if isinstance(self._call(base, args, kwargs, node), Dag | Task):
                    return
            elif isinstance(start := base.members.get("__init__"), Function):
                self.enter(start, [own, *args], kwargs, **{" bases": base.bases, " own": own})
                return
            else:
                fields = [name for each in reversed(base.lineage()) for name in each.fields]
                own.kwargs |= dict(zip(fields, args, strict=False)) | {k: v for k, v in kwargs.items() if k in fields}
                self._initialise(base.bases, own, args, kwargs, node)

    def _method(self, method: Method, args: list[Any], kwargs: dict[str, Any], node: ast.expr) -> Any:
        owner, name = method.owner, method.name
        if isinstance(owner, Method) and owner.name == "super":
            if name == "__init__":
                self._initialise(owner.owner[0], owner.owner[1], args, kwargs, node)
            return None
        if isinstance(owner, _Decorated):
            if name == "override":
                return replace(owner, settings=replace(owner.settings, kwargs=owner.settings.kwargs | kwargs))
            return owner if name == "partial" else self._call_decorated(owner, args, kwargs)
        if isinstance(owner, Class) and name == "partial":
            return self._instance(owner, args, kwargs, node)
        if isinstance(owner, Task) and name in ("expand", "expand_kwargs"):
            owner.kwargs |= {each: self.unknown(node) for each in kwargs or ["**"]}
            return owner
        name = _AS_LIST.get(name, name) if isinstance(owner, list) else name
        if name not in _METHODS.get(type(owner), ()):
            return self.unknown(node, owner, args)
        if isinstance(owner, str) and not (
            is_plain([args, kwargs]) and not has_wide_format(owner) and len(owner) < 1000
        ):
            return self.unknown(node, args)
        if name in _CHANGERS and args and isinstance(args[0], Unknown) and name != "append":
            args = [{"**": args[0]} if isinstance(owner, dict) else [args[0]]]
        if (
            isinstance(owner, dict)
            and name == "get"
            and (not is_plain(args[0]) or ("**" in owner and args[0] not in owner))
        ):
            return self.unknown(node)
        self.spend(len(args[0]) if name == "extend" else 0)
        found = getattr(owner, name)(*args, **kwargs)
        return list(found) if name in ("items", "keys", "values") else found

    def decorate(self, decorator: Any, function: Any, node: ast.expr) -> Any:
        """A decorator that is not Airflow's is taken to leave its function as it is."""
        settings = Made(decorator, [], {}, self.place(node)) if isinstance(decorator, Foreign) else decorator
        if isinstance(function, Function) and isinstance(decorator, Foreign) and decorator.last in _BINDINGS:
            return replace(function, binding=decorator.last.removeprefix("cached_"))
        if type(settings) is not Made or not _is_airflow(settings.maker) or not isinstance(function, Function):
            return function
        kind = next(
            (
                each
                for each in reversed(settings.maker.name.split("."))
                if each in ("dag", "task", "task_group", "asset")
            ),
            None,
        )
        name = getattr(function.node, "name", "")
        if kind == "asset":
            asset = Made(Foreign("Asset"), [], {"name": name} | settings.kwargs, settings.place)
            outlets = asset if settings.maker.last == "asset" else settings.get("outlets")
            dag = self._dag(replace(settings, kwargs={"dag_id": asset.get("name")} | settings.kwargs))
            self._task(replace(settings, kwargs={"task_id": name, "dag": dag, "outlets": [outlets]}))
            return asset
        return _Decorated(kind, function, settings) if kind else function

    def _call_decorated(self, callee: _Decorated, args: list[Any], kwargs: dict[str, Any]) -> Any:
        settings, name = callee.settings, getattr(callee.function.node, "name", "")
        if callee.kind == "task":
            return self._task(replace(settings, kwargs={"task_id": name} | settings.kwargs))
        if callee.kind == "task_group":
            with self.inside(settings):
                return self.enter(callee.function, args, kwargs)
        dag_id = settings.get("dag_id", position=0, default=name)
        dag = self._dag(replace(settings, args=[], kwargs=settings.kwargs | {"dag_id": dag_id}))
        with self.inside(dag):
            self.enter(callee.function, args, kwargs)
        return dag


def _is_airflow(name: Foreign) -> bool:
    return name.name.startswith("airflow.")
