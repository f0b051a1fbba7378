#!/usr/bin/env bash
# Builds and runs fuzz targets, one after another: run.sh SECONDS [NAME...]
# What a run has learnt, and any input that failed, stay in build-fuzz/corpus/.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:?usage: run.sh SECONDS [NAME...]}
shift
names=("$@")
if ((${#names[@]} == 0)); then
  for source in tests/fuzz/*_fuzz.cpp; do names+=("$(basename "$source" _fuzz.cpp)"); done
fi

cmake --build build-fuzz --target "${names[@]/#/cria-fuzz-}"
for name in "${names[@]}"; do
  corpus=build-fuzz/corpus/$name
  python3 tests/fuzz/make_seeds.py "$name" "$corpus" "$corpus.dict"
  "build-fuzz/bin/cria-fuzz-$name" "$corpus" -dict="$corpus.dict" -artifact_prefix="$corpus-" \
    -max_total_time="$seconds" -max_len=8192 -timeout=20 -malloc_limit_mb=64 -print_final_stats=1
done
