#!/usr/bin/env bash
# Installs what lint.sh runs. What does not come from the system goes into .venv/bin.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PWD/.venv/bin:$PATH

tools/dev/install_packages.sh tools/dev/lint_packages.txt

# The copy is made last, so an interrupted installation is done again.
if ! cmp --silent tools/dev/requirements.txt .venv/requirements.txt; then
  echo "Installing ruff and mypy into .venv" >&2
  rm -rf .venv
  python3 -m venv .venv
  .venv/bin/pip install --quiet --requirement tools/dev/requirements.txt
  cp tools/dev/requirements.txt .venv/
fi

# Version 22 exactly: formatting differs between versions, and old ones cannot parse CUDA 13.
for tool in clang-format clang-tidy; do
  command -v "$tool-22" >/dev/null ||
    tools/dev/install_packages.sh --if-available <(echo "$tool-22")
  if ! command -v "$tool-22" >/dev/null; then
    echo "Installing $tool 22 into .venv" >&2
    .venv/bin/pip install --quiet "$tool==22.1.8"
    ln -sf "$tool" ".venv/bin/$tool-22"
  fi
done

# Debian has no actionlint.
if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
  echo "Installing actionlint into .venv" >&2
  micromamba create --quiet --yes --prefix "$PWD/.venv/conda" --channel conda-forge actionlint=1.7.12
  ln -sf ../conda/bin/actionlint .venv/bin/actionlint
fi
