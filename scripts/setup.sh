#!/usr/bin/env bash
# Installs what a run without a cluster needs: PostgreSQL's server, Python, and the locked packages in .venv.
# With --no-packages, only .venv and uv. With --server and the arguments of install_server, only that server.
# The Makefile sets LIBRARY, LOCK_FILE and PYTHON_VERSION.
set -euo pipefail

# The images have this Python too. Airflow runs on no later one yet.
version=$PYTHON_VERSION

has_command() { command -v "$1" >/dev/null 2>&1; }
is_required_python() { [[ $("$1" --version 2>/dev/null) == "Python $version".* ]]; }

install_with_apt() {
  local sudo=sudo
  [ "$(id -u)" != 0 ] || sudo=
  $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# install_server NAME HOMEBREW_FORMULA APT_PACKAGE...
install_server() {
  echo "The server of $1 is missing. Installing it."
  if has_command brew; then
    brew install "$2"
  elif has_command apt-get; then
    install_with_apt "${@:3}"
  else
    echo "There is neither apt nor Homebrew here. Install $1, and run this again." >&2
    exit 1
  fi
}

create_venv() {
  local python=python$version
  if is_required_python "$python"; then
    if ! "$python" -c 'import ensurepip' 2>/dev/null && has_command apt-get; then
      echo "Python's venv module is missing. Installing it."
      install_with_apt "$python-venv"
    fi
    "$python" -m venv --clear .venv
  else
    echo "Python $version is missing. Installing it with uv."
    export PATH=$PATH:$HOME/.local/bin
    if ! has_command uv && has_command brew; then brew install uv; fi
    has_command uv || curl -LsSf https://astral.sh/uv/install.sh | UV_NO_MODIFY_PATH=1 sh
    uv venv --seed --clear --python "$version" .venv
  fi
  .venv/bin/python -m pip install --quiet --disable-pip-version-check "$(grep '^uv==' "$LOCK_FILE")"
}

if [ "${1:-}" = --server ]; then
  install_server "${@:2}"
  exit
fi

[ -x .venv/bin/uv ] && is_required_python .venv/bin/python || create_venv
[ "${1:-}" != --no-packages ] || exit 0

echo "Installing the Python packages."
if [ "$LIBRARY" = pyproject.toml ]; then
  packages=(--editable ".[local,dev]" --group library)
else
  packages=("./${LIBRARY}[local,dev]" --reinstall-package podsteps)
fi
[ ! -f dags/requirements.in ] || packages+=(--requirement dags/requirements.in)
.venv/bin/uv pip install --quiet --python .venv/bin/python --compile-bytecode --constraint "$LOCK_FILE" "${packages[@]}"
.venv/bin/podsteps find-postgres >/dev/null 2>&1 || install_server "PostgreSQL 14 or later" postgresql@17 postgresql
