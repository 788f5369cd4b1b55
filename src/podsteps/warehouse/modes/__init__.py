"""The load modes. To add one, subclass `LoadMode`, and list it in `MODES` and in `options.Mode`."""

from podsteps.warehouse import ledger
from podsteps.warehouse.modes.append import AppendMode
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.modes.create import CreateMode
from podsteps.warehouse.modes.history import HistoryMode
from podsteps.warehouse.modes.merge import MergeMode
from podsteps.warehouse.modes.partition import PartitionMode
from podsteps.warehouse.modes.replace import ReplaceMode
from podsteps.warehouse.target import Target

# The class for each value of the option `mode`.
MODES: dict[str | None, type[LoadMode]] = {
    None: CreateMode,
    "replace": ReplaceMode,
    "append": AppendMode,
    "merge": MergeMode,
    "partition": PartitionMode,
    "history": HistoryMode,
}


def get_incremental_mode(target: Target) -> type[LoadMode]:
    """Return the mode of the table's last load that was not a full load, or else the default mode."""
    full_load_names = [mode.name for mode in MODES.values() if mode.is_full_load]
    return MODES.get(ledger.get_last_mode(target.database, target.oid, ignored=full_load_names), CreateMode)
