"""Writes DuckDB's shorthands out, so that the checks and the rewrites meet only one form of each thing."""

from sqlglot import exp

from headwater.sql.selects import own_nodes


def as_extract(node: exp.Expr) -> exp.Expr:
    """`date_part('hour', t)` is `extract(hour from t)`."""
    if isinstance(node, exp.Anonymous) and node.name.lower() in ("date_part", "datepart"):
        part, value = node.expressions
        if part.is_string:
            return exp.Extract(this=exp.var(part.name), expression=value.transform(as_extract))
    return node


def unnest_in_joins(tree: exp.Query) -> None:
    """Moves the one `unnest` among a plain SELECT's columns into a join.

    >>> unnest_in_joins(query := exp.maybe_parse("select id, unnest(tags) as tag from t", dialect="duckdb"))
    >>> query.sql("duckdb")
    'SELECT id, _hw_parts._hw_part AS tag FROM t CROSS JOIN UNNEST(tags) AS _hw_parts(_hw_part)'
    """
    for select in list(tree.find_all(exp.Select)):
        found = own_nodes(select, exp.Explode)
        is_plain = not own_nodes(select, exp.AggFunc) and not own_nodes(select, exp.Window) and not select.is_star
        if len(found) == 1 and is_plain and select.args.get("from_") and not select.args.get("group"):
            alias = exp.TableAlias(this=exp.to_identifier("_hw_parts"), columns=[exp.to_identifier("_hw_part")])
            select.append("joins", exp.Join(this=exp.Unnest(expressions=[found[0].this], alias=alias), kind="CROSS"))
            found[0].replace(exp.column("_hw_part", "_hw_parts"))


def name_the_groups(tree: exp.Query) -> None:
    """Spells `group by all` out. The tree's columns must be qualified, so that no output stands for another."""
    for select in tree.find_all(exp.Select):
        if (group := select.args.get("group")) and group.args.get("all"):
            outputs = (each.unalias() for each in select.selects)
            keys = [each.copy() for each in outputs if each.find(exp.Column) and not each.find(exp.AggFunc, exp.Window)]
            select.set("group", exp.Group(expressions=keys) if keys else None)
