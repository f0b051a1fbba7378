#!/usr/bin/env bash
# Installs tests/requirements.txt into .venv-tests. Tests that need it skip when it is absent.
set -euo pipefail
cd "$(dirname "$0")/../.."

# The copy is made last, so an interrupted installation is done again.
if ! cmp --silent tests/requirements.txt .venv-tests/requirements.txt; then
  echo "Installing the tests' Python packages into .venv-tests" >&2
  rm -rf .venv-tests
  python3 -m venv .venv-tests
  .venv-tests/bin/pip install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt .venv-tests/
fi
