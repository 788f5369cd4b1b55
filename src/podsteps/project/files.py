"""Creates files in a directory, and never overwrites one."""

import os
from pathlib import Path
from string import Template

from podsteps.errors import PermanentError

# Contents by relative path.
type Files = dict[str, bytes]


def render_text(filename: str, **values: str) -> bytes:
    """Return a file of texts/, with `values` substituted for its `$names`."""
    source = Path(__file__).with_name("texts") / f"{filename}.txt"
    return Template(source.read_text(encoding="utf-8")).substitute(values).encode()


def find_collisions(directory: Path, files: Files) -> list[str]:
    """Return the paths that exist in `directory` with another content or file type than in `files`."""
    parents = {parent for name in files for parent in Path(name).parents}
    non_directories = [
        str(parent) for parent in parents if os.path.lexists(path := directory / parent) and not path.is_dir()
    ]
    different_files = [
        name
        for name, content in files.items()
        if os.path.lexists(path := directory / name) and not (path.is_file() and path.read_bytes() == content)
    ]
    return sorted(non_directories + different_files)


def write_files(directory: Path, files: Files) -> None:
    """Create those of `files` that do not exist. One with a shebang line is executable."""
    try:
        for name, content in files.items():
            if not os.path.lexists(path := directory / name):
                path.parent.mkdir(parents=True, exist_ok=True)
                mode = 0o777 if content.startswith(b"#!") else 0o666
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    file.write(content)
    except OSError as error:
        raise PermanentError(f"Cannot write {error.filename or directory}: {error.strerror}.") from None
