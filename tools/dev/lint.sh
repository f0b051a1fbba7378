#!/usr/bin/env bash
# Checks or formats the files that Git tracks: lint.sh check|format [PATH...]
set -euo pipefail
cd "$(dirname "$0")/../.."
mode=${1:?usage: lint.sh check|format [PATH...]}
shift

tools/dev/install_linters.sh
PATH=$PWD/.venv/bin:$PATH

tracked=$(git -c core.quotePath=false ls-files --error-unmatch -- "${@:-.}")
failed=()

# [except=FOLDER] on_files REGEX COMMAND... runs the command on the tracked files that match.
# A failure is remembered, so that one run shows everything there is to mend.
on_files() {
  local pattern=$1 file files=()
  shift
  while read -r file; do
    [[ ${except:-} && $file == "$except"* ]] && continue
    if [[ $file =~ $pattern && -f $file ]]; then files+=("$file"); fi
  done <<<"$tracked"
  ((${#files[@]} > 0)) || return 0
  echo "== $* (${#files[@]} files)"
  "$@" "${files[@]}" || failed+=("$1")
}

cxx='\.(c|cpp|h|cu|cuh)$'
python='\.py$'

if [[ $mode == format ]]; then
  on_files "$cxx" clang-format-22 -i
  on_files "$python" ruff check --quiet --select I --fix
  on_files "$python" ruff format --quiet
else
  on_files "$cxx" clang-format-22 --dry-run --Werror
  on_files "$python" ruff check --quiet
  on_files "$python" ruff format --quiet --diff
  except=tests/ on_files "$python" mypy --strict
  on_files '\.sh$|^\.ci/run$' shellcheck --external-sources
  if command -v actionlint >/dev/null; then
    on_files '^\.github/workflows/.*\.yml$' actionlint
  else
    echo "== actionlint SKIPPED: neither it nor micromamba is installed"
  fi
  except=tests/ on_files "$cxx" tools/dev/check_includes.py
  # Headers are checked through the sources that include them.
  on_files '\.(c|cpp|cu)$' tools/dev/clang_tidy.py build
fi

if ((${#failed[@]} > 0)); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
