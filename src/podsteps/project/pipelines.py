"""`podsteps new`."""

from podsteps.errors import PermanentError
from podsteps.project import files, names, skaffold, workspace


def add_pipeline(name: str) -> list[str]:
    """Add a DAG, an image and a test, and return their paths. Nothing is written if a check fails."""
    names.validate_pipeline_name(name)
    root = workspace.get_root()
    dag, image, test = f"dags/{name}.py", f"images/{name}", f"tests/pipelines/test_{name}.py"
    for path in (dag, image, test):
        if (root / path).exists():
            raise PermanentError(f"{path} already exists. Choose another name.")
    for path in ("images/base.txt", "images/warehouse/steps.py"):
        if not (root / path).is_file():
            raise PermanentError(f"A new pipeline needs {path}. Copy it from a new project.")
    config = skaffold.replace_step_images(
        skaffold.read_config(root), [name, *(path.name for path in workspace.list_step_images())]
    )
    new_files = {
        dag: files.render_text("dag.py", name=name),
        f"{image}/steps.py": files.render_text("steps.py", name=name),
        f"{image}/requirements.in": files.render_text("requirements.in"),
        f"{image}/requirements.txt": (root / "images/base.txt").read_bytes(),
        test: files.render_text("test.py", name=name),
    }
    files.write_files(root, new_files)
    skaffold.write_config(root, config)
    return list(new_files)
