"""The program of a `Standby` process: imports the libraries of the steps.py in its argument, then waits.

It runs in the image's environment. The project's own code is imported only by the step, as in a pod.
"""

import ast
import json
import os
import runpy
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from podsteps.launchers.standby import INTERPRETER
from podsteps.runtime.process import limit_blas_spinning
from podsteps.signatures import BUILT_IN_MODULE

# These remain usable in a forked child, and the runtime forks to mask a step's credentials.
FORK_SAFE_PACKAGES = {"httpx", "msgspec", "numpy", "pandas", "podsteps", "psycopg", "pyarrow"}
# For a module that is loaded, the module that a step is likely to import on first use.
LAZY_IMPORTS = {
    "podsteps": "podsteps.runtime.call",
    "pyarrow": "podsteps.runtime.tables",
    BUILT_IN_MODULE: "podsteps.warehouse.loading",
}


def find_library_imports(source: bytes) -> Iterator[ast.stmt]:
    """Yield the leading imports of FORK_SAFE_PACKAGES. Any other code may set variables that they read."""
    for statement in ast.parse(source).body:
        match statement:
            case ast.Expr(value=ast.Constant()):  # The docstring.
                continue
            case ast.Import(names=aliases):
                packages = {alias.name.partition(".")[0] for alias in aliases}
            case ast.ImportFrom(module=str(module), level=0):
                packages = {module.partition(".")[0]}
            case _:
                return
        if packages <= FORK_SAFE_PACKAGES:
            yield statement
        elif not packages <= sys.stdlib_module_names:
            return


def import_libraries(steps_file: Path) -> bool:
    """Return False if an import fails."""
    try:
        imports = ast.Module(list(find_library_imports(steps_file.read_bytes())), [])
        exec(compile(imports, steps_file, "exec"), {})
        for loaded_module, lazy_module in LAZY_IMPORTS.items():
            if loaded_module in sys.modules:
                import_module(lazy_module)
    except Exception:
        return False
    return True


def main() -> None:
    limit_blas_spinning()
    has_imported = import_libraries(Path(sys.argv[1]))
    if not (request := sys.stdin.readline()):  # `podsteps run` was killed.
        return
    with Path(os.devnull).open() as empty_input:
        os.dup2(empty_input.fileno(), 0)
    sys.argv, variables = json.loads(request)
    os.environ.update(variables)
    if not has_imported:  # Only a new interpreter reports the same error again.
        os.execvp(INTERPRETER[0], [*INTERPRETER, *sys.argv])
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
