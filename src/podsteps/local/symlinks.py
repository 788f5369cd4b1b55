"""Updates symlinks that concurrent commands may be reading."""

import os
from pathlib import Path


def replace_symlink(link: Path, target: Path) -> None:
    """Create or replace `link` atomically, so that it points to `target`."""
    temporary_link = link.with_name(f".{os.getpid()}")
    temporary_link.symlink_to(target)
    temporary_link.replace(link)
