#!/usr/bin/env bash
# Builds everything into build-conda/ against conda-forge's newest libraries, with warnings as
# errors: test_conda.sh [CMAKE_FLAG...]
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v micromamba >/dev/null; then
  echo "This needs micromamba on PATH: https://mamba.readthedocs.io" >&2
  exit 1
fi

readonly prefix=$PWD/build-conda/env
# Made anew each time, so that it holds today's versions.
micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
  --file tools/dev/conda_packages.txt

# The system's libraries must not stand in for one that is missing.
export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig
micromamba run --prefix "$prefix" cmake --preset cpu -B build-conda -DCRIA_WERROR=ON \
  -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_IGNORE_PREFIX_PATH='/;/usr;/usr/local' "$@"
micromamba run --prefix "$prefix" cmake --build build-conda -- -k 0
echo "Everything builds against conda-forge's libraries."
