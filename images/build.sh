#!/usr/bin/env bash
# Skaffold's builder. Docker does not read .gitignore, so git selects the files of the build context.
#   build.sh              builds $IMAGE, from the directory of images/ that it is named after
#   build.sh files NAME   lists that image's files, as JSON
set -euo pipefail

get_dockerfile() {
  if [ -f "images/$1/Dockerfile" ]; then echo "images/$1/Dockerfile"; else echo images/step.Dockerfile; fi
}

# podsteps' own repository has the source of the wheel, where a project has the wheel.
is_library_repository() { [ -d src/podsteps ]; }

list_files() {
  local paths=("images/$1" "$(get_dockerfile "$1")" images/base.txt "vendor/podsteps-*.whl")
  case $1 in
    git-server) paths=(.) ;;
    demo) ;;
    airflow) paths+=(lib plugins) ;;
    *) paths+=(lib) ;;
  esac
  ! is_library_repository || paths+=(src pyproject.toml)
  git ls-files -z --cached --others --exclude-standard -- "${paths[@]}" | while IFS= read -r -d '' file; do
    [ ! -f "$file" ] || printf '%s\0' "$file"
  done
}

if [ "${1:-}" = files ]; then
  list_files "$2" | tr '\0' '\n' | sed 's/[\"]/\\&/g; s/.*/"&"/' | paste -s -d , - | sed 's/.*/[&]/'
  exit
fi

name=${IMAGE%:*}
name=${name##*/}
name=${name#podsteps-}
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
list_files "$name" | COPYFILE_DISABLE=1 tar --create --file - --no-xattrs --null --files-from - |
  tar --extract --file - --directory "$context"
if [ "$name" != git-server ]; then
  mkdir -p "$context/lib" "$context/plugins"
  ! is_library_repository ||
    PATH=$PWD/.venv/bin:$PATH hatchling build --target wheel --no-hooks --directory "$context/vendor"
fi

options=(--tag "$IMAGE" --file "$(get_dockerfile "$name")" --build-arg "NAME=$name")
[ -z "${PLATFORMS:-}" ] || [ "${PUSH_IMAGE:-}" != true ] || options+=(--platform "$PLATFORMS")
COPYFILE_DISABLE=1 tar --create --file - --no-xattrs --directory "$context" . |
  DOCKER_BUILDKIT=1 docker build "${options[@]}" -
[ "${PUSH_IMAGE:-}" != true ] || docker push "$IMAGE"
