"""PostgreSQL cannot alter a column that a view uses, so such views are dropped and then recreated."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from podsteps.warehouse.locks import ExclusiveLocks
from podsteps.warehouse.target import Target

# Each view, before those that use it: its name, whether it can be recreated in full, and the statements.
DEPENDENT_VIEWS_QUERY = """
    with recursive uses as not materialized (
        select ev_class as view, refobjid as used, refobjsubid as column_number
        from pg_depend join pg_rewrite on pg_rewrite.oid = objid
        where classid = 'pg_rewrite'::regclass and refclassid = 'pg_class'::regclass and ev_class <> refobjid
    ), dependents as (
        select view, 1 as depth from uses join pg_attribute on (attrelid, attnum) = (used, column_number)
        where used = %s and attname = any(%s)
      union
        select uses.view, depth + 1 from dependents join uses on used = dependents.view where depth < 100
    )
    select name,
        relkind = 'v' and not relhastriggers and pg_has_role(relowner, 'usage')
            and (select count(*) = 1 from pg_rewrite where ev_class = view)
            and not exists (
                select from pg_attribute where attrelid = view and (attacl is not null or atthasdef)
            ),
        array[
            format('create view %%s %%s as %%s', name, 'with (' || array_to_string(reloptions, ',') || ')',
                pg_get_viewdef(view)),
            format('alter view %%s owner to %%s', name, relowner::regrole),
            format('comment on view %%s is %%L', name, obj_description(view, 'pg_class'))
        ] || array(
            select format('comment on column %%s.%%I is %%L', name, attname, col_description(view, attnum))
            from pg_attribute where attrelid = view and col_description(view, attnum) is not null
        )
    from (select view, view::regclass::text as name, max(depth) as depth from dependents group by view) views
    join pg_class on oid = view order by depth
"""
GRANTS_QUERY = """
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end, is_grantable
    from pg_class, aclexplode(relacl) where oid = %s::regclass and grantee <> relowner
"""


def find_obstacle(target: Target, columns: Collection[str]) -> str | None:
    """Return why a view on these columns cannot be dropped and recreated in full, or None."""
    for name, can_recreate, _ in target.database.execute(DEPENDENT_VIEWS_QUERY, target.oid, list(columns)):
        if not can_recreate:
            return (
                f"{name} depends on it, and is materialized, another role's, or has triggers, rules or "
                "column grants. Drop the dependent views first, and recreate them afterwards"
            )
    return None


@contextmanager
def recreate_views(target: Target, columns: Collection[str], locks: ExclusiveLocks) -> Iterator[None]:
    """Drop the views that depend on `columns`, and recreate them with their grants after the block."""
    database = target.database
    views = database.execute(DEPENDENT_VIEWS_QUERY, target.oid, list(columns)).fetchall() if columns else []
    grants = {name: database.execute(GRANTS_QUERY, name).fetchall() for name, _, _ in views}
    for name in reversed(grants):
        locks.execute_statement(f"drop view {name}")
    yield
    for name, _, statements in views:
        for statement in statements:
            database.execute(statement)
        # Default privileges may have granted what the old view did not.
        for role in {role for _, role, _ in database.execute(GRANTS_QUERY, name)}:
            database.execute(f"revoke all on {name} from {role}")
        for privilege, role, grantable in grants[name]:
            database.execute(
                f"grant {privilege} on {name} to {role}{' with grant option' if grantable else ''}"
            )
