FROM apache/airflow:slim-3.4.1-python3.14

# The base image has no bytecode, and each worker pod would compile Airflow again.
USER root
RUN python -m compileall -q -x /test "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
USER 50000
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
COPY --chmod=755 images/airflow/requirements.txt /build/
RUN uv pip install --requirement /build/requirements.txt && python -m compileall -q -j0 -x /tests/ "$VIRTUAL_ENV/lib"

COPY --chmod=755 vendor/podsteps-*.whl /build/
RUN uv pip install --no-deps /build/podsteps-*.whl

COPY --chown=50000:0 --chmod=755 images/airflow/*.py /opt/airflow/start/
COPY --chown=50000:0 --chmod=755 lib /opt/shared/lib
COPY --chown=50000:0 --chmod=755 plugins /opt/airflow/plugins
RUN python -m compileall -q /opt/airflow/start
ENV PYTHONPATH=/opt/airflow/start:/opt/shared:/opt/shared/lib
