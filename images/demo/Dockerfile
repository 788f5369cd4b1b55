# The demo API and the mail sink, for kind only.
FROM python:3.14-slim-trixie
RUN --mount=source=images/demo/requirements.txt,target=requirements.txt \
    pip install --no-cache-dir --requirement requirements.txt
RUN --mount=source=vendor,target=/vendor python -m zipfile -e /vendor/podsteps-*.whl /library
ENV PYTHONPATH=/library
USER 1000
ENTRYPOINT ["python", "-u", "-m", "podsteps.demo", "--host=0.0.0.0", "--api-port=8000", "--smtp-port=1025", "--mail=/srv/mail"]
