"""A three-way merge of template files into a project's work tree, done by git."""

from pathlib import Path
from tempfile import TemporaryDirectory

from podsteps.errors import PermanentError
from podsteps.project.files import Files, write_files
from podsteps.project.git import list_paths, run_git

# The two commits are temporary, and on no branch.
IDENTITY = ("-c", "user.name=podsteps", "-c", "user.email=podsteps@example.invalid")


def merge_files(root: Path, base: Files, target: Files, label: str) -> list[str]:
    """Apply the change from `base` to `target`, without committing. Return the paths with conflicts.

    `label` appears in conflict markers.
    """
    base_commit = run_git(root, *IDENTITY, "commit-tree", "-m", "Base", _write_tree(root, base))
    commit = run_git(
        root, *IDENTITY, "commit-tree", "-m", label, "-p", base_commit, _write_tree(root, target)
    )
    try:
        # The user's files stay in their directory, even if the template's files leave it.
        run_git(root, "-c", "merge.directoryRenames=false", "cherry-pick", "--no-commit", commit)
    except PermanentError:
        if conflicts := list_paths(root, "diff", "--name-only", "--relative", "--diff-filter=U"):
            return conflicts
        raise
    return []


def _write_tree(root: Path, files: Files) -> str:
    """Store `files` in the repository, and return the id of their tree."""
    with TemporaryDirectory() as directory:
        work_tree = Path(directory, "tree")
        write_files(work_tree / run_git(root, "rev-parse", "--show-prefix"), files)
        variables = {
            "GIT_DIR": run_git(root, "rev-parse", "--absolute-git-dir"),
            "GIT_INDEX_FILE": f"{directory}/index",
            "GIT_WORK_TREE": str(work_tree),
        }
        run_git(work_tree, "add", "--all", "--force", variables=variables)
        return run_git(work_tree, "write-tree", variables=variables)
