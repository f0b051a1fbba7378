#!/usr/bin/env bash
# Packs a build as a wheel that carries every library but CUDA's: build_wheel.sh BUILD OUT
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$1 out=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tools=$build/wheel-tools
if ! cmp --silent tools/python/requirements.txt "$tools/requirements.txt"; then
  python3 -m venv --clear "$tools"
  "$tools/bin/pip" install --quiet --requirement tools/python/requirements.txt
  cp tools/python/requirements.txt "$tools/"
fi

# The archive has the licences of the libraries that auditwheel is about to copy.
cpack --config "$build/CPackConfig.cmake" -G TGZ -B "$scratch" >/dev/null
mkdir "$scratch/prefix"
tar -xf "$scratch"/*.tar.gz -C "$scratch/prefix" --strip-components 1
CRIA_PREFIX=$scratch/prefix "$tools/bin/hatchling" build --target wheel --directory "$scratch" &>"$scratch/log" ||
  { cat "$scratch/log" >&2 && exit 1; }
"$tools/bin/auditwheel" repair --exclude 'libcudart.so.*' --exclude 'libcublas*.so.*' \
  --wheel-dir "$out" "$scratch"/*.whl 2>"$scratch/log" || { cat "$scratch/log" >&2 && exit 1; }
ls "$out"/cria_llm-*.whl
