"""The `airflow` command, with the step operator already imported.

The DAG processor forks for each file, and LocalExecutor for each task. Each child would import it again.
"""

import gc

from airflow.__main__ import main

from podsteps import image  # noqa: F401

if __name__ == "__main__":
    gc.freeze()
    main()
