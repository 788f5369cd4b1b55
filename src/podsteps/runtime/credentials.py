"""Passes a step the credentials that it declares, and keeps them out of its output and its result."""

import json
import os
from typing import Any

from podsteps.credentials import AWS_SECRET_VARIABLES, SOURCE_PREFIX, Connection, Secret
from podsteps.errors import PermanentError
from podsteps.protocol import BUILT_IN_VARIABLE, Call, is_reference
from podsteps.redaction import MIN_SUBSTRING_LENGTH, Redactor


class Credentials:
    def __init__(self, call: Call) -> None:
        secrets = {name: Secret(os.environ[variable]) for name, variable in call.secrets.items()}
        connections = {
            name: Connection(**json.loads(os.environ.pop(variable)))
            for name, variable in call.connections.items()
        }
        self.arguments: dict[str, Secret | Connection] = {**secrets, **connections}

        declared = {
            variable: os.environ[variable] for variable in (*call.secrets.values(), *call.redacted_variables)
        }
        # A built-in step returns table names and cursor values, which may contain a password by chance.
        passwords = {
            f"the password of {connection.name}": (
                connection.url if os.environ.get(BUILT_IN_VARIABLE) else connection.password
            )
            for connection in connections.values()
            if connection.password
        }
        self._forbidden_in_result = declared | passwords

        masked_values = [*declared.values()]
        masked_values += [text for connection in connections.values() for text in connection.list_secrets()]
        # A step has these without declaring them, if it is built in or the store is S3.
        masked_values += [
            os.environ.get(prefix + name, "")
            for prefix in ("", SOURCE_PREFIX)
            for name in AWS_SECRET_VARIABLES
        ]
        self.redactor = Redactor(masked_values)

    def check_result(self, result: Any) -> None:
        """Raise if the JSON `result` contains a secret: it is stored in XCom, which the UI displays."""
        text = json.dumps(_strip_references(result))
        for name, secret in self._forbidden_in_result.items():
            if len(secret) >= MIN_SUBSTRING_LENGTH and json.dumps(secret)[1:-1] in text:
                raise PermanentError(
                    f"The step's result contains {name}, which Airflow would display. "
                    "Remove it from the result."
                )


def _strip_references(value: Any) -> Any:
    """Reduce each reference to the names that the step chose. The rest of it is written by podsteps."""
    if is_reference(value):
        if value["podsteps"] == "file":
            return str(value.get("path")).rpartition("/")[2]
        return [column.rpartition(": ")[0] for column in value.get("columns", ())]
    if isinstance(value, dict):
        return {key: _strip_references(item) for key, item in value.items()}
    return [_strip_references(item) for item in value] if isinstance(value, list | tuple) else value
