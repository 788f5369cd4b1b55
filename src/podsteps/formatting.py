"""Formats counts, task names and import errors for messages."""


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_task_name(task_id: str, map_index: int) -> str:
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"


def format_import_error(file_name: str, error: str) -> str:
    return f"dags/{file_name} cannot be loaded:\n{error.strip()}"
