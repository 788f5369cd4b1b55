"""Python imports this as it starts. A worker lives for seconds, most of them spent importing Airflow."""

import atexit
import gc

default_threshold = gc.get_threshold()


def restore_threshold(*_: object) -> None:
    gc.callbacks.remove(restore_threshold)
    gc.set_threshold(*default_threshold)


# Imports allocate half a million live objects, so defer the first collection, and skip the one at exit.
gc.set_threshold(1_000_000)
gc.callbacks.append(restore_threshold)
atexit.register(gc.freeze)
