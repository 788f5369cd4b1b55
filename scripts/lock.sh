#!/usr/bin/env bash
# Writes the lock files: one for .venv, and one for each image. A locked version stays while it satisfies its
# requirements. The Makefile sets LIBRARY, LOCK_FILE and PYTHON_VERSION.
set -euo pipefail
options=("$@")
library=./${LIBRARY%pyproject.toml}

# write_lock OUTPUT_FILE LIBRARY_REQUIREMENT [UV_ARGUMENT...]
write_lock() {
  local output_file=$1 requirement=$2
  shift 2
  # A new lock starts from the versions of .venv, so that all locks agree.
  [ -f "$output_file" ] || [ ! -f "$LOCK_FILE" ] || cp "$LOCK_FILE" "$output_file"
  .venv/bin/uv pip compile --quiet --universal --no-header --no-annotate --python-version "$PYTHON_VERSION" \
    --no-emit-package podsteps --output-file "$output_file" ${options[@]+"${options[@]}"} - "$@" <<<"$requirement"
}

inputs=()
[ ! -f dags/requirements.in ] || inputs+=(dags/requirements.in)
[ "$LIBRARY" != pyproject.toml ] || inputs+=(--group library)
write_lock "$LOCK_FILE" "${library}[local,dev]" ${inputs[@]+"${inputs[@]}"}
write_lock images/base.txt "$library"

for directory in images/*/; do
  requirement= inputs=()
  [ ! -f "${directory}requirements.in" ] || inputs+=("${directory}requirements.in")
  [ ! -f "${directory}steps.py" ] || requirement=$library
  if [ "$directory" = images/airflow/ ]; then
    requirement=${library}[airflow]
    [ ! -f dags/requirements.in ] || inputs+=(dags/requirements.in)
    # Airflow never opens a table, so its image omits those libraries.
    inputs+=(--no-emit-package={numpy,pyarrow,python-calamine})
  fi
  [ -z "$requirement" ] && [ ${#inputs[@]} = 0 ] ||
    write_lock "${directory}requirements.txt" "$requirement" ${inputs[@]+"${inputs[@]}"}
done
