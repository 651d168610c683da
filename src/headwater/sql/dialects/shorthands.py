"""Writes DuckDB's shorthands out, so that the checks and the rewrites meet only one form of each thing."""

from collections.abc import Collection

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


def rename_tables_that_hide_columns(statement: exp.Expr, other_columns: Collection[str] = ()) -> None:
    """Renames each table that has the name of a column, since BigQuery and Trino take the one for the other."""
    columns = {each.alias_or_name.lower() for each in statement.find_all(exp.Column, exp.Alias)}.union(other_columns)

    def rename(node: exp.Expr, part: str) -> None:
        if node.text(part).lower() in columns:
            node.set(part, exp.to_identifier(f"_hw_{node.text(part)}"))

    for node in list(statement.find_all(exp.Table, exp.TableAlias, exp.Column)):
        if isinstance(node, exp.Column):
            rename(node, "table")
        elif isinstance(node, exp.TableAlias) or not node.text("db"):  # a table without a dataset is a `with` step
            rename(node, "this")
        elif not node.alias and node.name.lower() in columns:
            node.set("alias", exp.TableAlias(this=exp.to_identifier(f"_hw_{node.name}")))
