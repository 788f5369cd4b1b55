"""The task of a step: plans the call, runs it through a launcher, and reports its receipt."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, timedelta
from typing import Any

import msgspec
from airflow.providers.cncf.kubernetes.backcompat.backwards_compat_converters import convert_env_vars
from airflow.sdk import Context, TriggerRule
from airflow.sdk.bases.decorator import DecoratedOperator
from airflow.sdk.definitions.xcom_arg import PlainXComArg
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

from podsteps.authoring import inputs, outlets, shell
from podsteps.authoring.plan import StepCode, plan_function
from podsteps.authoring.upstream import resolve_output
from podsteps.errors import PermanentError, PodstepsError
from podsteps.launchers.base import Launcher
from podsteps.launchers.factory import create_launcher
from podsteps.launchers.kubernetes.operator import PodOperator
from podsteps.launchers.process import Process
from podsteps.protocol import Receipt, find_references, is_reference
from podsteps.task import Task

SUMMARY_KEY = "summary"
REPLICATION_COUNTS = ("rows", "inserted", "updated", "deleted")


class StepOperator(DecoratedOperator, PodOperator):
    """Airflow stores this class's name and `template_fields` in its database, so they must not change."""

    custom_operator_name = "step"
    ui_color = "#e3f2e1"
    template_fields = ("op_kwargs", "env_vars", "labels", "annotations", "node_selector", "cpu", "memory")
    template_fields_renderers = {"op_kwargs": "json"}  # noqa: RUF012
    template_ext = ()  # The provider would load an argument that ends in .json as a template file.
    # Set only while the task runs. Airflow copies operators before that, and a copy must not share it.
    _launcher: Launcher | None = None
    _is_trigger_rule_relaxed = False
    _input_error: Exception | None = None
    _skipped_inputs: Sequence[str] = ()

    def __init__(
        self, *, secrets: Sequence[Any] = (), trigger_rule: str | None = None, **kwargs: Any
    ) -> None:
        """Accept the names of project secrets in `secrets`, as well as the provider's Secret objects."""
        if isinstance(secrets, str):
            raise TypeError(f"secrets takes a list of names: secrets=[{secrets!r}]")
        super().__init__(
            secrets=[secret for secret in secrets if not isinstance(secret, str)],
            trigger_rule=trigger_rule or TriggerRule.ALL_SUCCESS,
            **kwargs,
        )
        self._has_own_trigger_rule = trigger_rule is not None
        self.secret_names = [secret for secret in secrets if isinstance(secret, str)]

    def relax_trigger_rule(self) -> None:
        """Let the task start after a skip, if it may still have work and the DAG has set no rule."""
        if self._has_own_trigger_rule or self.trigger_rule != TriggerRule.ALL_SUCCESS:
            return
        # Airflow permits no other rule directly after a setup task.
        if inputs.can_run_after_skip(self) and not any(task.is_setup for task in self.upstream_list):
            self.trigger_rule, self._is_trigger_rule_relaxed = TriggerRule.NONE_FAILED, True

    def _hook_apply_defaults(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Keep TaskFlow from passing `default_args` to the step's parameters of the same names."""
        return args, kwargs

    def _do_render_template_fields(
        self, parent: Any, template_fields: Any, context: Context, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        """Check the inputs while each still names its task. Mapped tasks too are rendered through this."""
        if parent is self and self.trigger_rule != TriggerRule.ALL_SUCCESS:
            try:
                if self._is_trigger_rule_relaxed:
                    inputs.require_upstream_success(self, context)
                self._skipped_inputs = inputs.drop_skipped_inputs(
                    self, context, lambda value: self.render_template(value, context, jinja_env, seen_oids)
                )
            except (AirflowSkipException, AirflowFailException) as error:
                self._input_error = error  # Raised by `execute`, once Airflow has started the task.
                return
        super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)

    def render_template(self, content: Any, context: Context, *args: Any, **kwargs: Any) -> Any:
        if isinstance(content, PlainXComArg):
            return resolve_output(content, context)
        # Jinja would change the line endings of plain text, and parse `{#` as a comment.
        if isinstance(content, str) and "{{" not in content and "{%" not in content:
            return content
        return super().render_template(content, context, *args, **kwargs)

    @property
    def code(self) -> StepCode:
        return self.python_callable.code  # type: ignore[attr-defined, no-any-return]

    def execute(self, context: Context) -> Any:
        if self._input_error:
            self.log.info("%s", self._input_error)
            raise self._input_error
        for task_id in self._skipped_inputs:
            self.log.info("Omitting the skipped instances of the input %r.", task_id)
        return self._report_result(context, lambda: self._launch_step(context))

    def trigger_reentry(self, context: Context, event: dict[str, Any]) -> Any:
        return self._report_result(
            context, lambda: self._get_launcher().resume(self._plan_processes(context), context, event)
        )

    def on_kill(self) -> None:
        if self._launcher:
            self._launcher.kill()

    def _get_launcher(self) -> Launcher:
        self._launcher = self._launcher or create_launcher(self, self.code.image_directory)
        return self._launcher

    def _launch_step(self, context: Context) -> Receipt:
        if inputs.has_only_empty_inputs(self.code.signature, self._resolve_arguments()):
            self.log.info("The step's input is an empty fan-out, so it is not called and returns no rows.")
            self.multiple_outputs = False
            return Receipt(value=[])
        return self._get_launcher().launch(self._plan_processes(context), context)

    def _resolve_arguments(self) -> dict[str, Any]:
        self.op_kwargs = arguments = inputs.flatten_inputs(
            self.code.signature, _convert_to_json(self.op_kwargs)
        )
        return arguments

    def _plan_processes(self, context: Context) -> list[Process]:
        arguments = _strip_columns(self._resolve_arguments())
        if self.code.signature is shell.SIGNATURE:
            processes = shell.plan_command(arguments, self.secret_names)
        else:
            processes = plan_function(self.code, arguments, self.secret_names)
        # Literal values move to `process.env`, so that both launchers pass them on unchanged.
        variables = convert_env_vars(self.env_vars)
        self.env_vars = [variable for variable in variables if variable.value_from]
        literals = {variable.name: variable.value or "" for variable in variables if not variable.value_from}
        for process in processes:
            process.env = literals | process.env | _identify_task(context).to_environment()
        return processes

    def _report_result(self, context: Context, get_receipt: Callable[[], Receipt]) -> Any:
        """Return the step's result, or raise the Airflow exception that corresponds to its receipt."""
        try:
            receipt = get_receipt()
        except PodstepsError as error:
            receipt = Receipt.from_error(error)
        match receipt.status:
            case "skipped":
                raise AirflowSkipException(receipt.message)
            case "refused":
                raise AirflowFailException(receipt.message)
            case "failed":
                raise AirflowException(receipt.message)
        # Each of several outputs becomes an XCom under its own name, which takes precedence over the summary.
        if not (self.multiple_outputs and SUMMARY_KEY in (receipt.value or ())):
            context["ti"].xcom_push(SUMMARY_KEY, self._build_summary(receipt))
        outlets.announce_tables(self, context, receipt.value)
        self.do_xcom_push = True
        return receipt.value

    def _build_summary(self, receipt: Receipt) -> dict[str, Any]:
        """Describe the step's output tables, or else its input tables, for the UI. Include no cell value."""
        tables = _find_tables(receipt.value) or _find_tables(self.op_kwargs)
        summary: dict[str, Any] = {
            "image": self.image or self.code.image_directory.name,
            "seconds": receipt.duration_seconds,
            "rows": sum(table.get("rows", 0) for table in tables) if tables else None,
            "columns": list(dict.fromkeys(column for table in tables for column in table.get("columns", ()))),
        }
        if outlets.is_replication(self.code.signature):
            results = receipt.value["tables"]
            summary["tables"] = len(results)
            summary |= {name: sum(result[name] for result in results) for name in REPLICATION_COUNTS}
        elif not tables and inputs.get_load_parameter(self.code.signature):  # A load of files.
            results = receipt.value if isinstance(receipt.value, list) else [receipt.value]
            summary["rows"] = sum(result["rows"] for result in results)
        return summary


def _identify_task(context: Context) -> Task:
    """Identify the task. Each loop iteration is a separate task, or its append would count as a retry."""
    ti, loop = context["ti"], context.get("loop")
    name = f"{ti.task_id}#{loop.index}" if loop else ti.task_id
    map_index = -1 if ti.map_index is None else ti.map_index
    logical_date = context["dag_run"].logical_date
    utc_date = logical_date.astimezone(UTC).isoformat() if logical_date else None
    return Task(ti.dag_id, ti.run_id, name, map_index, utc_date)


def _find_tables(value: Any) -> list[dict[str, Any]]:
    return [reference for reference in find_references(value) if reference["podsteps"] == "table"]


def _convert_to_json(value: Any) -> Any:
    # Iterated here, because msgspec would encode the lazy list of a fan-out's outputs as an object.
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, timedelta):  # msgspec accepts no subclass, such as pendulum's Duration.
        value = timedelta(seconds=value.total_seconds())
    try:
        return msgspec.to_builtins(value, str_keys=True)
    except TypeError:
        raise PermanentError(
            f"A step accepts JSON values and other steps' outputs, not {type(value).__name__}."
        ) from None


def _strip_columns(value: Any) -> Any:
    """Remove `columns` from each reference. A step does not need them, and they can overflow a pod's spec."""
    if isinstance(value, dict):
        return {
            key: _strip_columns(item)
            for key, item in value.items()
            if not (key == "columns" and is_reference(value))
        }
    return [_strip_columns(item) for item in value] if isinstance(value, list | tuple) else value
