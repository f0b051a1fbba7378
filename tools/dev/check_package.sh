#!/usr/bin/env bash
# Packages a build, then uses cria as other projects do: check_package.sh BUILD

set -euo pipefail
# shellcheck source=tools/dev/package_helpers.sh
source "$(dirname "$0")/package_helpers.sh"

consume() {
  local how=$1 folder=$scratch/$1
  shift
  quietly cmake -S tests/consumer -B "$folder" -G Ninja "$@"
  quietly cmake --build "$folder"
  expect "C++ through $how" "$("$folder/from_cpp" "$model" "$request")" "$expected"
  expect "C through $how" "$("$folder/from_c" "$model" "$request")" "$expected"
  expect "cria::Error through $how" "$("$folder/from_cpp" ./absent '{}' || true)" not_found
}

quietly cpack --config "$build/CPackConfig.cmake" -B "$scratch/packages"
mkdir "$scratch/tar" "$scratch/deb"
tar -xf "$scratch"/packages/*.tar.gz -C "$scratch/tar" --strip-components 1
dpkg-deb --extract "$scratch"/packages/cria_*.deb "$scratch/deb"
quietly cmake --install "$build" --prefix "$scratch/installed"

for prefix in tar deb/usr installed; do
  result=$("$scratch/$prefix/bin/cria" batch -m "$model" --device cpu - <<<"$request")
  expect "the command in $prefix" "$result" "$expected"
  quietly "$scratch/$prefix/bin/cria" check --device cpu --only sampler
  quietly "$scratch/$prefix/bin/cria-bench" -m "$model" --device cpu --batch 1 --seconds 0
  echo "ok: the check and the benchmark in $prefix"
done
linked=$(ldd "$scratch"/installed/bin/*)
expect "the commands link no CUDA" "$(grep -E 'libcud|libcublas' <<<"$linked" || true)" ""
depends=$(dpkg-deb --field "$scratch"/packages/cria_*.deb Depends)
needs=$(grep -oE 'libcpp-httplib|libedit|libonig|cuda|cublas' <<<"$depends" | xargs)
expect "the .deb's needs" "$needs" "libedit libonig"
expect "it carries none of them" "$(find "$scratch/deb" -name '*.so*' ! -name 'libcria*')" ""

readonly public='^(cria_|CRIA_|cria::(Engine|(Embedding)?Stream|Tokenizer|Wakeup|estimate|to_string|json|hub|check::run)\b|.* for cria::Error@)'
exported=$(find "$scratch/installed" -type f -name 'libcria*.so*' -exec nm -DCj --defined-only {} \;)
expect "internal symbols are hidden" "$(grep -Ev "$public" <<<"$exported" || true)" ""
if [[ -f $build/bin/libcria_cuda.so ]]; then
  readonly absent_gpu='driver|GPUs|device is detected'
  complaint=$("$scratch/tar/bin/cria" generate -m "$model" --device cuda:99 Hi 2>&1 || true)
  expect "the CUDA modules load" "$(grep -cE "$absent_gpu" <<<"$complaint")" 1
  complaint=$("$scratch/tar/bin/cria" check --device cuda:99 2>&1 || true)
  expect "they load for the check" "$(grep -cE "$absent_gpu" <<<"$complaint")" 1
  complaint=$("$scratch/tar/bin/cria-bench" -m "$model" --device cuda:99 2>&1 || true)
  expect "they load for the benchmark" "$(grep -cE "$absent_gpu" <<<"$complaint")" 1
  # Packing a step is in the benchmark's own module, and needs no GPU.
  packing() { "$scratch/$1/bin/cria-bench" --scheduler --batch 1 --json | grep -c '"pack":0.0,'; }
  expect "the benchmark's module loads" "$(packing tar || true)" 0
  expect "and the benchmark runs without it" "$(packing deb/usr)" 1
fi

tools/dev/check_bundle.sh "$build" "$scratch"/packages/*.tar.gz

consume find_package -DCMAKE_PREFIX_PATH="$scratch/installed"

# Imported headers would count as the system's, whose warnings are not shown.
quietly cmake -S tools/examples -B "$scratch/examples" -G Ninja \
  -DCMAKE_PREFIX_PATH="$scratch/installed" -DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON \
  -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror'
quietly cmake --build "$scratch/examples"
expect "every example builds against the installed package" \
  "$(basename -a "$scratch"/examples/cria-example-* | sort)" \
  "$(basename -s .cpp tools/examples/*.cpp | sed 's/^/cria-example-/' | sort)"
quietly "$scratch/examples/cria-example-hello" "$model"

# This builds the library again, from the same paths and with the same flags, so that a compiler
# cache has nearly all of it.
setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
launcher="$PWD/tools/dev/compile_in.sh;$(realpath "$build");$(setting CMAKE_CXX_COMPILER_LAUNCHER)"
consume FetchContent -DFETCHCONTENT_SOURCE_DIR_CRIA="$PWD" -DCRIA_CUDA=OFF \
  -DCMAKE_CXX_COMPILER_LAUNCHER="${launcher%;}" \
  -DFETCHCONTENT_SOURCE_DIR_XGRAMMAR="$(realpath "$build/_deps/xgrammar-src")" \
  -DCMAKE_BUILD_TYPE="$(setting CMAKE_BUILD_TYPE)" -DCRIA_WERROR="$(setting CRIA_WERROR)"
