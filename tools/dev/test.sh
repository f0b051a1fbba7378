#!/usr/bin/env bash
# Runs the tests in build/: test.sh [LAUNCHER [FLAG...]]
# The launcher wraps the tests with "cuda" in their names. It starts in the repository's root.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Each test has its own thread pool or GPU context, so more at once only exhausts memory.
cores=$(nproc)
ctest=(ctest --test-dir build --output-on-failure --no-tests=error --timeout 600
  --parallel "${CTEST_PARALLEL_LEVEL:-$((cores < 8 ? cores : 8))}")

(($# > 0)) || exec "${ctest[@]}"

status=0
"${ctest[@]}" --exclude-regex cuda || status=$?
echo "== CUDA tests under: $*"
"$@" "${ctest[@]}" --tests-regex cuda || status=$?
exit "$status"
