#!/usr/bin/env bash
# Runs a fuzz target once on each of its seeds: replay.sh NAME PROGRAM
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

python3 -B "$(dirname "$0")/make_seeds.py" "$1" "$folder/seeds" "$folder/dictionary"
# The same limit as in run.sh. It holds only under AddressSanitizer.
ASAN_OPTIONS=max_allocation_size_mb=64:${ASAN_OPTIONS:-} "$2" "$folder"/seeds/*
