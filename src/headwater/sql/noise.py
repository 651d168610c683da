"""A parallel sum of doubles differs in its last digits from one build to the next, and that is no change."""

from collections.abc import Collection, Iterable

from sqlglot import exp

# Noise is within both of these bounds: a constant, and a share of the value. The second keeps a cent in a large total.
_BOUNDS = ((1e-12, 1e-12), (0.005, 1e-14))
_IN_ANY_ORDER = (
    *(exp.Count, exp.CountIf, exp.Min, exp.Max, exp.ArgMin, exp.ArgMax, exp.AnyValue),
    *(exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue, exp.Rank, exp.DenseRank, exp.Ntile),
)


def exceeds_noise(old: str, new: str) -> str:
    """Returns a condition on two SQL expressions."""
    return " or ".join(f"abs({old} - {new}) > {constant:e} + {share:e} * abs({new})" for constant, share in _BOUNDS)


def is_noise(old: float, new: float) -> bool:
    """
    >>> is_noise(0.1 + 0.2, 0.3), is_noise(45000000000000, 45000000000001)
    (True, False)
    """
    return all(abs(old - new) <= constant + share * abs(new) for constant, share in _BOUNDS)


def noisy_columns(query: exp.Query, columns: Iterable[str], noisy_inputs: Collection[str] = ()) -> set[str]:
    """Returns the columns that may depend on the order in which rows are added up.

    It goes by names, and errs towards noisy.

    >>> from sqlglot import parse_one
    >>> sql = "with s as (select k, max(v) as top, sum(v) as total from t) select *, top / total as part from s"
    >>> sorted(noisy_columns(parse_one(sql), ["k", "top", "total", "part"]))
    ['part', 'total']
    """
    names = {name.lower() for name in noisy_inputs}
    outputs = [output for select in query.find_all(exp.Select) for output in select.selects]
    while found := [each for each in outputs if each.alias_or_name.lower() not in names and _is_noisy(each, names)]:
        if not all(isinstance(each, exp.Alias) for each in found):
            return set(columns)
        names.update(each.alias.lower() for each in found)
    if names and _renames_by_position(query):
        return set(columns)
    return {name for name in columns if name.lower() in names}


def _is_noisy(output: exp.Expr, names: set[str]) -> bool:
    return any(
        (isinstance(node, exp.AggFunc | exp.Anonymous) and not isinstance(node, _IN_ANY_ORDER))
        or (isinstance(node, exp.Column) and node.name.lower() in names)
        for node in output.walk()
    )


def _renames_by_position(query: exp.Query) -> bool:
    has_column_list = any(alias.columns for alias in query.find_all(exp.TableAlias))
    return has_column_list or query.find(exp.SetOperation, exp.Pivot, exp.Columns) is not None
