"""Gives a view other columns on PostgreSQL, and keeps its grants and the views that others have made on it.

PostgreSQL cannot rename, retype or drop a view's column in place, and binds a dependent view to the object and not to
its name. So the old view is moved aside, the new one gets its grants, and each dependent view is defined again. One
that this login may not define, because it is someone else's or is materialized, stays on the old view. That then lives
on in the schema `store` as a forwarder, which passes the new view's rows on under the old columns. A grant that is
revoked on the new view later would stay on the forwarder, so the forwarder compares the two whenever it is read.
"""

from dataclasses import dataclass
from uuid import uuid4

from headwater.engines.interface import Transaction, quote, quote_table, standard_literal
from headwater.errors import DataError

_FORWARDER = "forwarder_"
_DEPENDENTS = """
    select format('%I.%I', n.nspname, c.relname), pg_get_viewdef(c.oid), array_to_string(c.reloptions, ', '),
        c.relkind = 'v' and pg_has_role(c.relowner, 'usage') and has_schema_privilege(n.oid, 'create'),
        n.nspname = 'store' and starts_with(c.relname, ?),
        array_remove(array_agg(distinct a.attname::text), null)
    from pg_depend as d
    join pg_rewrite as r on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid
    join pg_class as c on c.oid = r.ev_class and c.oid <> d.refobjid
    join pg_namespace as n on n.oid = c.relnamespace
    left join pg_attribute as a on a.attrelid = d.refobjid and a.attnum = d.refobjsubid
    where d.refclassid = 'pg_class'::regclass and d.refobjid = to_regclass(?)
    group by c.oid, n.oid
    order by 2
"""
_GRANTS = """
    select null::text, x.privilege_type, x.grantee::regrole::text, x.grantee = 0, x.is_grantable
    from pg_class as c, aclexplode(c.relacl) as x where c.oid = to_regclass(?) and x.grantee <> c.relowner
    union all
    select a.attname::text, x.privilege_type, x.grantee::regrole::text, x.grantee = 0, x.is_grantable
    from pg_attribute as a, aclexplode(a.attacl) as x where a.attrelid = to_regclass(?)
"""
# PostgreSQL checks the grants on a forwarder for whoever names it: the reader, or the owner of the view that is read.
_CHECK_OF_GRANTS = """
    create or replace function store.has_no_revoked_grant(forwarder regclass, live regclass, columns text[])
    returns boolean language plpgsql stable set search_path = pg_catalog as $$
    declare revoked name;
    begin
        if has_any_column_privilege(live, 'select')
            and not exists (select from unnest(columns) as c where not has_column_privilege(live, c, 'select'))
        then
            return true;
        end if;
        select reader into revoked
        from (
            select current_user as reader
            union
            select pg_get_userbyid(v.relowner)
            from pg_depend as d
            join pg_rewrite as r on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid
            join pg_class as v on v.oid = r.ev_class
            where d.refclassid = 'pg_class'::regclass and d.refobjid = forwarder
        ) as readers
        where
            (
                has_any_column_privilege(reader, forwarder, 'select')
                and not has_any_column_privilege(reader, live, 'select')
            )
            or exists (
                select from unnest(columns) as c
                where has_column_privilege(reader, forwarder, c, 'select')
                    and not has_column_privilege(reader, live, c, 'select')
            );
        if found then
            raise insufficient_privilege using message = concat(
                revoked, ' may no longer read ', live, '. Grant that again, or revoke it on ', forwarder, ' too.'
            );
        end if;
        return true;
    end $$
"""


@dataclass(frozen=True)
class _Dependent:
    name: str
    definition: str
    options: str | None
    can_be_redefined: bool
    is_forwarder: bool
    columns_used: list[str]


def reshape_view(db: Transaction, view: str, select: str) -> None:
    """Raises DataError, with their names, if other views use a column that goes or changes its type."""
    live, aside = quote_table(view), f"{_FORWARDER}{uuid4().hex[:12]}"
    dependents, old = _dependents(db, live), f"store.{aside}"
    db.execute(f"alter view {live} rename to {aside}")
    db.execute(f"alter view {quote(view.partition('.')[0])}.{aside} set schema store")
    db.execute(f"create view {live} as {select}")
    before, after = _columns(db, old), _columns(db, live)
    lost = {name for name, kind in before.items() if after.get(name) != kind}
    if broken := [each for each in dependents if lost.intersection(each.columns_used)]:
        columns = sorted(lost.intersection(name for each in broken for name in each.columns_used))
        raise _in_use(db, f"{view} would lose or retype {', '.join(columns)}", broken)
    _copy_grants(db, old, live, after)
    for each in (each for each in dependents if each.can_be_redefined):
        options = f" with ({each.options})" if each.options else ""
        db.execute(f"create or replace view {each.name}{options} as {each.definition}")
    if staying := [each for each in dependents if not each.can_be_redefined]:
        _make_forwarder(db, old, live, before, used={name for each in staying for name in each.columns_used})
    else:
        db.execute(f"drop view {old}")


def _make_forwarder(db: Transaction, old: str, live: str, columns: dict[str, str], used: set[str]) -> None:
    # Two releases cannot replace one function at the same time.
    db.execute("select pg_advisory_xact_lock(hashtext('store.has_no_revoked_grant'))")
    db.execute(_CHECK_OF_GRANTS)
    db.execute("grant execute on function store.has_no_revoked_grant to public")
    listed = (quote(name) if name in used else f"null::{kind} as {quote(name)}" for name, kind in columns.items())
    names = ", ".join(map(standard_literal, sorted(used)))
    arguments = f"{standard_literal(old)}, {standard_literal(live)}, array[{names}]::text[]"
    is_allowed = f"store.has_no_revoked_grant({arguments})"
    db.execute(f"create or replace view {old} as select {', '.join(listed)} from {live} where {is_allowed}")


def drop_view(db: Transaction, view: str) -> None:
    if dependents := _dependents(db, quote_table(view)):
        raise _in_use(db, f"{view} would be dropped", dependents)
    db.execute(f"drop view if exists {quote_table(view)}")


def _dependents(db: Transaction, view: str) -> list[_Dependent]:
    """Returns the views that read this one. A forwarder that nothing reads any more is dropped."""
    found = []
    for each in (_Dependent(*row) for row in db.rows(_DEPENDENTS, _FORWARDER, view)):
        if each.is_forwarder and not _dependents(db, each.name):
            db.execute(f"drop view {each.name}")
        else:
            found.append(each)
    return found


def _in_use(db: Transaction, change: str, dependents: list[_Dependent]) -> DataError:
    names = [end.name for each in dependents for end in (_dependents(db, each.name) if each.is_forwarder else [each])]
    return DataError(f"{change}, and these views read that: {', '.join(names)}. Change or drop them, and run again.")


def _columns(db: Transaction, view: str) -> dict[str, str]:
    """Returns the type of each column, with its collation if it has one."""
    kind = "concat(format_type(atttypid, atttypmod), ' collate ' || nullif(attcollation, 0)::regcollation::text)"
    sql = f"select attname, {kind} from pg_attribute where attrelid = to_regclass(?) and attnum > 0 order by attnum"
    return dict(db.rows(sql, view))


def _copy_grants(db: Transaction, old: str, new: str, columns: dict[str, str]) -> None:
    """The new view gets exactly the old one's grants, whatever default privileges have given it."""
    for grantee in {"public" if is_public else role for _, _, role, is_public, _ in db.rows(_GRANTS, new, new)}:
        db.execute(f"revoke all on {new} from {grantee}")
    for column, privilege, role, is_public, is_grantable in db.rows(_GRANTS, old, old):
        if column is None or column in columns:
            what = f"{privilege} ({quote(column)})" if column else privilege
            option = " with grant option" if is_grantable else ""
            db.execute(f"grant {what} on {new} to {'public' if is_public else role}{option}")
