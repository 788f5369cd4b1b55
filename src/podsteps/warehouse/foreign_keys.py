"""Foreign keys: the order in which linked tables load, and cascades, which must change no other row."""

from collections.abc import Sequence
from typing import Literal

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.warehouse.target import Target

# The tables in the parameter, each with its partitions and inheritance children.
TREES = """
    with recursive trees as (
        select root, root as member from unnest(%s::oid[]) as root
      union
        select root, inhrelid from trees join pg_inherits on inhparent = member
    )
"""
REFERENCES = f"""{TREES}
    select distinct child.root, parent.root from pg_constraint
    join trees child on child.member = conrelid join trees parent on parent.member = confrelid
    where child.root <> parent.root
"""
CASCADES = f"""{TREES}
    select distinct conrelid, conrelid::regclass::text from pg_constraint join trees on member = confrelid
    where case %s when 'delete' then confdeltype else confupdtype end in ('c', 'n', 'd') order by 2
"""
CHANGED_ROW_COUNT = f"""{TREES}
    select sum(pg_stat_get_xact_tuples_deleted(member) + pg_stat_get_xact_tuples_updated(member))::bigint
    from (select distinct member from trees) members
"""


class CascadeError(PermanentError):
    """A foreign key's action changed rows that the load must not change."""


def find_references(targets: Sequence[Target]) -> list[tuple[int, int]]:
    """Return the oids (referencing table, referenced table) of each foreign key between two of `targets`."""
    if len(targets) < 2:
        return []
    return targets[0].database.execute(REFERENCES, [target.oid for target in targets]).fetchall()


class CascadeGuard:
    """Detects rows that a cascade changed. Create it before the statement, and check it afterwards.

    The transaction's statistics count each changed row, also those that this role cannot read.
    """

    def __init__(self, targets: Sequence[Target], action: Literal["delete", "update"]) -> None:
        self._targets = targets
        self._action = action
        self._database = targets[0].database
        oids = [target.oid for target in targets]
        self._child_tables: dict[int, str] = dict(self._database.execute(CASCADES, oids, action).fetchall())
        self._oids = [*oids, *self._child_tables]
        self._initial_count = self._count_changes() if self._child_tables else 0

    def check_changes(self, expected_count: int) -> None:
        """Raise CascadeError if the statement changed other rows than its own `expected_count`."""
        if self._child_tables and self._count_changes() - self._initial_count != expected_count:
            if self._action == "delete":
                verb = "Deleting"
                advice = (
                    "Load the tables together with load_all, or keep the rows with a plain "
                    f"{format_option('mode', 'merge')}."
                )
            else:
                verb, advice = "Updating", "Change the referenced values with SQL first."
            raise CascadeError(
                f"{verb} rows of {', '.join(str(target.table) for target in self._targets)} would delete or "
                f"change other rows, through a foreign key of {' or '.join(self._child_tables.values())}. "
                f"{advice}"
            )

    def _count_changes(self) -> int:
        count: int = self._database.fetch_value(CHANGED_ROW_COUNT, self._oids)
        return count
