# shellcheck shell=bash disable=SC2034
# What check_package.sh and check_bundle.sh share. Both take a build folder first.

cd "$(dirname "$0")/../.." || exit
build=$1
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT

readonly model=tests/data/parity/tiny_llama
readonly request='{"prompt": "Once upon a time,", "max_tokens": 12, "seed": 1}'
expected=$("$build/bin/cria" batch -m "$model" --device cpu - <<<"$request")

# A result's timings come last, and differ from run to run.
expect() {
  [[ ${2%,\"timings\"*} == "${3%,\"timings\"*}" ]] && echo "ok: $1" && return
  printf 'FAILED: %s\n  got      %s\n  expected %s\n' "$1" "$2" "$3" >&2
  exit 1
}

quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && exit 1; }; }
