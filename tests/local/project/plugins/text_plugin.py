from airflow.sdk.plugins_manager import AirflowPlugin


def to_upper(text):
    return text.upper()


class TextPlugin(AirflowPlugin):
    name = "text"
    macros = (to_upper,)
