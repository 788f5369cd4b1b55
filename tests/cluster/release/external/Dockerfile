# Production's external services: an S3 server, and a git host that accepts a deploy key.
FROM python:3.14-slim-trixie
RUN apt-get update && apt-get install -y --no-install-recommends git openssh-server && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir "moto[s3]" flask flask-cors
RUN useradd --uid 1000 --create-home git
COPY --chmod=755 serve /usr/local/bin/
USER 1000
WORKDIR /home/git
CMD ["serve"]
