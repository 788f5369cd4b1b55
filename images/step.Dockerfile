# Builds each directory of images/ that has no Dockerfile of its own.
FROM python:3.14-slim-trixie AS uv
RUN pip install --no-cache-dir --target /uv uv==0.14.1

# A stage of its own, so that a new wheel with the same dependencies keeps the layers of the packages cached.
FROM python:3.14-slim-trixie AS library
COPY vendor/podsteps-*.whl /
RUN python -m zipfile -e /podsteps-*.whl /library && rm -rf /library/podsteps/_template /library/podsteps/manual \
    && sed -n '/extra ==/!s/^Requires-Dist: //p' /library/*.dist-info/METADATA >/podsteps.in

# These layers are the same in every step image, so a node holds them once.
FROM python:3.14-slim-trixie
ENV UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
# A pod's root is read-only, so Python would compile at every start whatever is not compiled here.
RUN python -m compileall -q -x /test "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
RUN --mount=from=uv,source=/uv/bin,target=/uv --mount=type=cache,target=/root/.cache \
    --mount=source=images/base.txt,target=base.txt \
    /uv/uv pip install --requirement base.txt

# The lock's versions are kept where they can be, so a new line in requirements.in works before `make lock`.
ARG NAME
COPY --from=library /podsteps.in /build/
COPY images/${NAME}/requirements.* /build/
RUN --mount=from=uv,source=/uv/bin,target=/uv --mount=type=cache,target=/root/.cache \
    cd /build && touch requirements.in \
    && /uv/uv pip compile --quiet podsteps.in requirements.in --output-file requirements.txt \
    && /uv/uv pip install --requirement requirements.txt

COPY --from=library /library /library
RUN python -m compileall -q /library
COPY --chmod=755 lib /opt/shared/lib
COPY --chmod=755 images/${NAME} /steps
RUN python -m compileall -q /opt/shared /steps
# lib/money.py is both `lib.money` and `money`.
ENV PYTHONPATH=/library:/steps:/opt/shared:/opt/shared/lib PYTHONUTF8=1 HOME=/tmp
WORKDIR /project
USER 1000
