#!/usr/bin/env bash
# A compiler launcher for a project that builds cria in _deps/cria-build:
#   compile_in.sh BUILD COMMAND...
# A compiler cache knows a unity unit by its path. So this runs the command in BUILD, a build of cria
# alone, and on its copy of each generated source or folder of headers that is the same there.
set -euo pipefail
build=$1
shift

is_same() { diff --brief --recursive --exclude CMakeFiles --exclude '*.cmake' "$1" "$2" &>/dev/null; }

words=()
for word in "$@"; do
  twin=${word/"$PWD/_deps/cria-build"/"$build"}
  if [[ $word == _deps/* || $word == CMakeFiles/* ]]; then
    word=$PWD/$word
  elif [[ $twin != "$word" ]] && is_same "${word#-I}" "${twin#-I}"; then
    word=$twin
  fi
  words+=("$word")
done
cd "$build"
exec "${words[@]}"
