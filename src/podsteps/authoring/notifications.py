"""The default retry settings, and the callbacks that send mail."""

from datetime import timedelta
from html import escape
from typing import Any

from airflow.sdk import Context
from airflow.sdk._shared.secrets_masker import redact


def defaults(**overrides: Any) -> dict[str, Any]:
    """Return the `default_args` for a DAG.

    Args:
        **overrides: Operator arguments to add or replace, such as `retries=0`.

    Returns:
        A new dictionary with the owner `data-team`, two retries five minutes apart, and callbacks that send
        mail on each retry and failure.
    """
    return {
        "owner": "data-team",
        "retries": 2,
        "retry_delay": timedelta(minutes=5),
        "on_retry_callback": send_retry_mail,
        "on_failure_callback": send_failure_mail,
    } | overrides


def send_retry_mail(context: Context) -> None:
    _send_mail(context, "will be retried")


def send_failure_mail(context: Context) -> None:
    _send_mail(context, "failed")


def _send_mail(context: Context, event: str) -> None:
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    task_instance: Any = context["ti"]
    subject = f"{task_instance.dag_id}.{task_instance.task_id} {event}"
    cause = redact(str(context.get("exception") or "The worker exited without reporting an exception."))
    body = (
        f"<p>{escape(subject)}, in try {task_instance.try_number} of run {escape(task_instance.run_id)}.</p>"
        f"<pre>{escape(str(cause))}</pre>"
        f'<p><a href="{escape(task_instance.log_url)}">Task log</a></p>'
    )
    with SmtpHook() as smtp:
        smtp.send_email_smtp(to=smtp.conn.extra_dejson["to_email"], subject=subject, html_content=body)
