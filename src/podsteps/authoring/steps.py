"""`image("sales").extract(...)`: finds a step, checks the call, and creates its task."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from airflow.sdk import XComArg, literal
from airflow.sdk.bases.decorator import task_decorator_factory

from podsteps.authoring import shell
from podsteps.authoring.inputs import has_named_outputs
from podsteps.authoring.operator import StepOperator
from podsteps.authoring.outlets import list_outlets
from podsteps.authoring.plan import StepCode, check_connection_urls, get_credential_type
from podsteps.errors import unknown
from podsteps.signatures import read_steps


def image(name: str) -> Image:
    """Return the steps of an image, for use in a DAG. Its `steps.py` is parsed, and not imported.

    Args:
        name: The image's directory under `images/`, in the project that contains the calling file.

    Returns:
        An object with a `Step` attribute for each public function of `images/<name>/steps.py`, and `shell`.

    Raises:
        LookupError: The project has no `images/` directory, or no image `name`.
    """
    caller = Path(sys._getframe(1).f_code.co_filename).absolute()
    images = next((parent / "images" for parent in caller.parents if (parent / "images").is_dir()), None)
    if images is None:
        raise LookupError(f"There is no images/ directory in {caller.parent} or its parents.")
    if not (images / name / "steps.py").is_file():
        raise LookupError(
            unknown("step image", name, (path.parent.name for path in images.glob("*/steps.py")))
        )
    return Image(images / name)


class Image:
    """The steps of one image, as attributes.

    An attribute raises AttributeError if there is no such step, and TypeError if the step has `*args` or
    positional-only parameters.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._signatures = {"shell": shell.SIGNATURE} | read_steps(directory / "steps.py")

    def __getattr__(self, name: str) -> Step:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._signatures:
            raise AttributeError(
                f"images/{self._directory.name}/steps.py: {unknown('step', name, self._signatures)}"
            )
        if self._signatures[name].has_unnamed_parameters:
            raise TypeError(
                f"Step {name!r} has *args or positional-only parameters. Use named parameters instead."
            )
        return Step(StepCode(self._directory, self._signatures[name]))


@dataclass(frozen=True)
class Step:
    """A step in a DAG. It behaves as a TaskFlow function: TaskFlow handles mapping, ids and dependencies."""

    code: StepCode
    options: dict[str, Any] = field(default_factory=dict)
    bound_arguments: dict[str, Any] = field(default_factory=dict)

    def override(self, **options: Any) -> Step:
        """Return a copy of this step with operator arguments set.

        Args:
            **options: Arguments of KubernetesPodOperator, such as `task_id` or `retries`. In addition, `cpu`
                sets the CPU request, `memory` sets the memory request and limit, and `secrets` accepts the
                names of project secrets.

        Raises:
            TypeError: An option is not an operator argument.
        """
        for name in options.keys() - _list_operator_arguments():
            message = unknown("operator argument", name, _list_operator_arguments())
            if any(parameter.name == name for parameter in self.code.signature.parameters):
                message += " The step's own arguments go in the call."
            raise TypeError(f"{self.code}.override(): {message}")
        return replace(self, options=self.options | options)

    def partial(self, **arguments: Any) -> Step:
        """Return a copy of this step with arguments bound.

        Args:
            **arguments: The step's arguments that are the same for all tasks of `expand` or `expand_kwargs`.
        """
        return replace(self, bound_arguments=self.bound_arguments | arguments)

    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        """Add a task that calls the step to the current DAG.

        Args:
            *args: The step's arguments in order, without its `Secret` and `Connection` parameters.
            **kwargs: The step's arguments by name. Each is a JSON value, a template or another task's result.

        Returns:
            The task's result, to pass to other steps or to use with `>>`.

        Raises:
            TypeError: An argument is unknown, missing or passed twice.
            ValueError: The `command` of a shell step contains a template.
            PermanentError: The URL for a `Connection` parameter contains a password.
        """
        names = [
            parameter.name
            for parameter in self.code.signature.parameters
            if not parameter.keyword_only and not get_credential_type(parameter)
        ]
        if len(args) > len(names):
            raise TypeError(f"{self.code}() takes {len(names)} positional arguments, but got {len(args)}.")
        for name in kwargs.keys() & names[: len(args)]:
            raise TypeError(f"{self.code}() got {name!r} twice.")
        arguments = self._protect_command(
            self.bound_arguments | dict(zip(names, args, strict=False)) | kwargs
        )
        self._check_arguments(arguments)
        result: XComArg = self._create_task_decorator(arguments)(**arguments)
        return result

    def expand(self, **lists: Any) -> XComArg:
        """Add a mapped task, with one instance for each item, or for each combination of items.

        Args:
            **lists: For each parameter to vary, a list or another task's result.

        Returns:
            The results of all instances.

        Raises:
            TypeError: An argument is unknown or missing.
        """
        self._check_arguments(self.bound_arguments | lists)
        result: XComArg = (
            self._create_task_decorator(self.bound_arguments)
            .partial(**self._protect_command(self.bound_arguments))
            .expand(**lists)
        )
        return result

    def expand_kwargs(self, calls: Any) -> XComArg:
        """Add a mapped task, with one instance for each dictionary of arguments.

        Args:
            calls: A list of dictionaries, or another task's result. An unknown key fails its task instance.

        Returns:
            The results of all instances.
        """
        if isinstance(calls, XComArg):
            # Airflow would render the values that another task returned, as if the DAG had written them.
            calls = calls.map(_mark_as_literals)
        for arguments in (self.bound_arguments, *(calls if isinstance(calls, list | tuple) else ())):
            check_connection_urls(self.code, arguments)
        result: XComArg = (
            self._create_task_decorator(self.bound_arguments)
            .partial(**self._protect_command(self.bound_arguments))
            .expand_kwargs(calls)
        )
        return result

    def _protect_command(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return shell.protect_command(arguments) if self.code.signature is shell.SIGNATURE else arguments

    def _check_arguments(self, arguments: dict[str, Any]) -> None:
        check_connection_urls(self.code, arguments)
        signature = self.code.signature
        parameter_names = {parameter.name for parameter in signature.parameters}
        if not signature.has_var_keyword:
            for name in sorted(arguments.keys() - parameter_names):
                hint = " Operator arguments go in .override()." if name in _list_operator_arguments() else ""
                raise TypeError(f"{self.code}(): {unknown('argument', name, parameter_names)}{hint}")
        for parameter in signature.parameters:
            if parameter.required and parameter.name not in arguments and not get_credential_type(parameter):
                raise TypeError(f"{self.code}() requires the argument {parameter.name!r}.")

    def _create_task_decorator(self, arguments: dict[str, Any]) -> Any:
        signature = self.code.signature
        options: dict[str, Any] = {
            "doc_md": signature.doc,
            # So that `result["name"]` selects one table of several.
            "multiple_outputs": has_named_outputs(signature)
            or (signature is shell.SIGNATURE and isinstance(arguments.get("output"), list)),
        } | self.options
        options["outlets"] = [*options.get("outlets", []), *list_outlets(signature, arguments)]
        return task_decorator_factory(
            _create_placeholder(self.code), decorated_operator_class=StepOperator, **options
        )


def _mark_as_literals(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: literal(value) for name, value in arguments.items()}


def _create_placeholder(code: StepCode) -> Callable[..., None]:
    """Return the function that TaskFlow requires. It only passes `code` to the operator."""

    def step(**arguments: Any) -> None:
        raise TypeError("A step runs in its own image, never in Airflow's process.")

    step.__name__ = step.__qualname__ = code.signature.name
    step.code = code  # type: ignore[attr-defined]
    return step


@cache
def _list_operator_arguments() -> frozenset[str]:
    constructors = (inspect.signature(base.__init__) for base in StepOperator.__mro__[:-1])  # type: ignore[misc]
    # The provider calls `callbacks` from the loop that StepOperator replaces.
    reserved = {"python_callable", "op_args", "op_kwargs", "cmds", "arguments", "callbacks"}
    names = frozenset(name for signature in constructors for name in signature.parameters)
    return names - reserved - {"self", "args", "kwargs"}
