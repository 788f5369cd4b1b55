# Serves the working tree to git-sync, for kind only. It has a history of its own, and never sees the user's.
FROM python:3.14-slim-trixie
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY --chmod=755 images/git-server/git-server /usr/local/bin/
COPY --chmod=755 . /seed
USER 1000
ENTRYPOINT ["git-server"]
