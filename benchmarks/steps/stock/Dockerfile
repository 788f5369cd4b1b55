# The official image, extended as its documentation says, with the versions that our own image has.
FROM apache/airflow:slim-3.4.1-python3.14
COPY --chmod=644 requirements.txt /tmp/
RUN pip install --no-cache-dir --constraint /tmp/requirements.txt \
    apache-airflow-providers-cncf-kubernetes apache-airflow-providers-fab apache-airflow-providers-postgres
