"""T-SQL keeps conditions and values apart, and takes a plain literal for single-byte text that ignores case."""

from sqlglot import exp

from headwater.sql.dialects.kinds import CONDITIONS
from headwater.sql.dialects.templates import build

COLLATION = "Latin1_General_100_BIN2"
_COUNTING = "Latin1_General_100_CS_AS_SC"
"""In which a character beyond 16 bits, such as an emoji, is one character and not two."""


def adapt(tree: exp.Query) -> exp.Query:
    """
    >>> import sqlglot
    >>> adapt(sqlglot.parse_one("select a > 1 as b from t where c and d = 'é'")).sql("tsql")
    "SELECT CAST(CASE WHEN (a > 1) THEN 1 WHEN NOT (a > 1) THEN 0 END AS BIT) AS b FROM t WHERE (c = 1) AND d = N'é'"
    """
    for node in reversed(list(tree.dfs())):
        if (new := _adapted(node)) is not node:
            node.replace(new)
    return tree


def without_counting_collation(tree: exp.Query) -> exp.Query:
    """Removes the collation for a server that counts right without it, and need not have it."""
    for node in [each for each in tree.find_all(exp.Collate) if each.expression.name == _COUNTING]:
        node.set("expression", exp.var(COLLATION))
    return tree


def _adapted(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Paren):
        return node
    if isinstance(node, CONDITIONS):
        value = "cast(case when :x then 1 when not :x then 0 end as boolean)"
        return node if _is_tested(node) else build(value, x=node.copy())

    new = node
    if isinstance(node, exp.Boolean):
        new = exp.cast(exp.convert(int(node.this)), "boolean")
    elif isinstance(node, exp.Cast) and node.to.is_type("text"):
        new = _collated(exp.Cast(this=node.this.copy(), to=exp.DataType.build("nvarchar(max)", dialect="tsql")))
    elif isinstance(node, exp.Literal) and node.is_string and not isinstance(node.parent, exp.Cast):
        new = exp.National(this=node.this)
        if not (isinstance(node.parent, exp.Predicate | exp.DPipe) and node.parent.find(exp.Column)):
            new = _collated(new)  # beside a column, it would take the column's
    elif isinstance(node, exp.Upper | exp.Lower):  # a binary collation need not know letters beyond ASCII
        changed = type(node)(this=_collated(exp.paren(node.this), "Latin1_General_CS_AS"))
        new = exp.Collate(this=changed, expression=exp.var(COLLATION))
    elif isinstance(node, exp.Length):  # LEN leaves out the spaces at the end
        dotted = exp.paren(exp.DPipe(this=node.this, expression=exp.National(this=".")))
        new = build(":n - 1", n=exp.Anonymous(this="LEN", expressions=[_collated(dotted, _COUNTING)]))
    elif isinstance(node, exp.Substring):
        length = node.args.get("length") or exp.convert(2**30)
        arguments = [_collated(exp.paren(node.this), _COUNTING), node.args["start"], length]
        new = exp.Collate(this=exp.Anonymous(this="SUBSTRING", expressions=arguments), expression=exp.var(COLLATION))
    elif isinstance(node, exp.Trim):  # which came in 2017
        new = exp.Anonymous(this="LTRIM", expressions=[exp.Anonymous(this="RTRIM", expressions=[node.this])])
    elif isinstance(node, exp.Subquery) and isinstance(node.parent, exp.SetOperation):
        new = exp.select("*").from_(node.this.subquery("operand"))  # after INSERT, a bracket starts a column list
    return build(":x = 1", x=new.copy()) if _is_tested(node) else new


def _collated(node: exp.Expr, collation: str = COLLATION) -> exp.Expr:
    """An expression takes one explicit collation, so those inside it give way."""
    bare = node.copy()
    for inner in reversed(list(bare.find_all(exp.Collate))):
        if inner.expression.name != _COUNTING:  # that one is on an argument of a function
            inner.replace(inner.this)
    return exp.Collate(this=bare, expression=exp.var(collation))


def _is_tested(node: exp.Expr) -> bool:
    """Tells whether T-SQL wants a condition in this node's place."""
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    match node.parent:
        case exp.Where() | exp.Having() | exp.Connector() | exp.Not():
            return True
        case exp.Join():
            return node.arg_key == "on"
        case exp.If(parent=case):
            return node.arg_key == "this" and not (isinstance(case, exp.Case) and case.this)
    return False
