"""`podsteps init`."""

from pathlib import Path

from podsteps.errors import PermanentError
from podsteps.project import files, gitignore, template, wheels
from podsteps.project.git import run_git

MAX_LISTED_FILES = 5
# Not in the template, but images include them once they exist.
SHARED_CODE_DIRECTORIES = ("lib", "plugins")


def create_project(root: Path) -> dict[str, str]:
    """Write a project into `root`. Return the alternate name of each file that `root` already had."""
    run_git(Path(), "--version")  # Without git, fail before anything is written.
    if root.exists() and not root.is_dir():
        raise PermanentError(f"{root} is a file. Name a directory.")
    if any(root.glob(wheels.VENDORED_PATTERN)):
        raise PermanentError(f"{root} is already a podsteps project. `podsteps upgrade` updates it.")
    wheel = wheels.get_running_wheel()
    project = template.set_title(wheel.template, root)
    ignore_rules = project.pop(".gitignore")
    renamed = sorted(template.RENAMABLE_FILES.intersection(files.find_collisions(root, project)))
    # The wheel is written last, so that an interrupted run can be repeated.
    project = template.use_alternate_names(project, renamed) | wheel.to_vendored_file()
    _refuse_collisions(root, files.find_collisions(root, project))

    paths = {
        path
        for name in (*project, *SHARED_CODE_DIRECTORIES)
        for path in (Path(name), *Path(name).parents[:-1])
    }
    new_paths = [path for path in paths if not (root / path).exists()]
    # First, so that no interrupted run leaves a project in which git would track .env.
    files.write_files(root, {".gitignore": ignore_rules})
    gitignore.append_rules(root, ignore_rules)
    if not _is_in_repository(root):
        run_git(root, "init", "--quiet")
    files.write_files(root, project)
    gitignore.unignore_paths(root, new_paths)
    return {name: template.get_alternate_name(name) for name in renamed}


def _refuse_collisions(root: Path, names: list[str]) -> None:
    if names:
        listing = ", ".join(names[:MAX_LISTED_FILES])
        if len(names) > MAX_LISTED_FILES:
            listing += f" and {len(names) - MAX_LISTED_FILES} more"
        raise PermanentError(
            f"{root} already has {listing}, so nothing was written. Rename those, or use another directory."
        )


def _is_in_repository(root: Path) -> bool:
    """Return False also if a parent repository ignores `root`, as git would then list no file to build."""
    if (root / ".git").exists():
        return True
    is_in_work_tree = run_git(root, "rev-parse", "--is-inside-work-tree", exit_codes=(0, 128)) == "true"
    return is_in_work_tree and not run_git(root, "check-ignore", ".", exit_codes=(0, 1))
