#!/usr/bin/env bash
# Installs a wheel in a fresh environment and tests it there, outside the checkout:
# check_wheel.sh FOLDER [LAUNCHER [FLAG...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
tests=$PWD/tests/tools/python
wheel=$(realpath "$1"/cria_llm-*.whl)
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m venv "$scratch/environment"
"$scratch/environment/bin/pip" install --quiet "$wheel"
"$@" env --chdir "$scratch" environment/bin/python -B -m unittest discover --start-directory "$tests"
