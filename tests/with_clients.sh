#!/usr/bin/env bash
# Runs Python with the packages of tests/requirements.txt: with_clients.sh ARGUMENT...
# Without them the status is 77, which ctest takes for a skip. `make test` installs them first.
set -euo pipefail
venv=$(dirname "$0")/../.venv-tests

if [[ ! -f $venv/requirements.txt ]]; then
  echo "SKIPPED: there is no .venv-tests; tools/dev/install_test_clients.sh makes it"
  exit 77
fi
exec "$venv/bin/python" -B "$@"
