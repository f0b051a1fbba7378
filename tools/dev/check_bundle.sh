#!/usr/bin/env bash
# Tries a build's .tar.gz in a root with only the C and C++ runtimes: check_bundle.sh BUILD ARCHIVE
set -euo pipefail
archive=$(realpath "$2")
# shellcheck source=tools/dev/package_helpers.sh
source "$(dirname "$0")/package_helpers.sh"

readonly root=$scratch/root prefix=$scratch/root/unpacked
mkdir -p "$prefix"
tar -xf "$archive" -C "$prefix" --strip-components 1
libraries=$(dirname "$prefix"/lib*/libcria.so)

# The loader's choice for each library that the files need. Each file is loaded alone, as by dlopen.
resolved() { ldd "$@" | awk '$2 == "=>" { print $3 == "not" ? $1 : $3 }' | sort -u; }

readonly runtimes='/lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+)\.so'
mapfile -t binaries < <(
  find "$prefix/bin" "$libraries" -type f \( -executable -o -name '*.so*' \)
)
outside=$(resolved "${binaries[@]}" | grep -v "^$prefix/")
expect "the archive lacks only the runtimes and CUDA" \
  "$(grep -Ev "$runtimes|lib(cudart|cublas)" <<<"$outside" || true)" ""
expect "and carries neither" \
  "$(printf '%s\n' "${binaries[@]}" | grep -E "$runtimes|/ld-linux|/lib(cud|cublas)" || true)" ""

readonly documents=$prefix/share/doc/cria
has_licence() {
  local file
  file=$(awk -v name="$1" 'index($1, name) == 1 { print $2 }' "$documents/licences/SOURCES")
  grep -qis copyright "$documents/licences/$file"
}
unlicensed=$(for file in "$libraries"/cria-bundled/* json.hpp CLI.hpp; do
  has_licence "${file##*/}" || echo "$file"
done)
expect "what it has from the distribution has a licence" "$unlicensed" ""
notices=(xgrammar/{LICENSE,dlpack/LICENSE,picojson/NOTICE})
[[ ! -f $libraries/libcria_cuda.so ]] || notices+=(licences/{cub,nvtx,thrust}/NOTICE)
expect "and so has the rest" "$(cd "$documents" && grep -Li copyright "${notices[@]}" 2>&1)" ""

# build_with_pkg_config PACKAGE PROGRAM COMPILER ARGUMENT...
build_with_pkg_config() {
  local package=$1 program=$2 flags
  shift 2
  read -ra flags < <(PKG_CONFIG_LIBDIR=$libraries/pkgconfig pkg-config --cflags --libs "$package")
  quietly "$@" "${flags[@]}" -o "$prefix/bin/$program" "-Wl,-rpath,\$ORIGIN/../${libraries##*/}"
}
build_with_pkg_config cria from_c cc tests/consumer/main.c
build_with_pkg_config cria-hub from_cpp c++ -std=c++20 tests/consumer/main.cpp

build_with_pkg_config cria with_oniguruma cc tests/consumer/main.c -Wl,--no-as-needed -lonig
copies=$(resolved "$prefix/bin/with_oniguruma" | grep libonig)
expect "a program's own library is the only copy" "$copies" \
  "$(resolved "$build/bin/libcria.so" | grep libonig)"

loader=$(patchelf --print-interpreter "$prefix/bin/cria")
grep -E "$runtimes" <<<"$outside" | xargs cp --dereference --parents -t "$root" "$loader"
mkdir -p "$root/opt"
mv "$prefix" "$root/opt/moved here"
cp -r "$model" "$root/model"

as_root=()
((EUID == 0)) || as_root=(sudo)
chroot=$(PATH=$PATH:/usr/sbin command -v chroot)
# [endpoint=URL] inside PROGRAM ARGUMENT...
# Nothing is mounted, so the loader has to be told what it would read from /proc/self/exe.
inside() {
  local folder="/opt/moved here/bin" program=$1
  shift
  "${as_root[@]}" env --ignore-environment LD_ORIGIN_PATH="$folder" HF_HOME=/cache \
    HF_ENDPOINT="${endpoint:-}" \
    "$chroot" --userspec "$EUID:$(id -g)" "$root" "$folder/$program" "$@"
}

expect "the command in a bare root" \
  "$(inside cria batch -m /model --device cpu - <<<"$request")" "$expected"
expect "C through pkg-config, there" "$(inside from_c /model "$request")" "$expected"
expect "C++ through pkg-config, there" "$(inside from_cpp /model "$request")" "$expected"

quietly openssl req -x509 -newkey ed25519 -noenc -subj /CN=hub \
  -addext subjectAltName=IP:127.0.0.1 -keyout "$scratch/key.pem" -out "$scratch/certificate.pem"
coproc hub { exec tools/dev/empty_hub.py "$scratch/certificate.pem" "$scratch/key.pem"; }
read -r endpoint <&"${hub[0]}"
complaint=$(inside cria generate -m owner/model Hi 2>&1 || true)
expect "a download asks for certificates" "$(grep -c 'set SSL_CERT_FILE' <<<"$complaint")" 1
install -D "$scratch/certificate.pem" "$root/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
expect "and finds them where Fedora has them" \
  "$(inside from_cpp owner/model '{}' || true)" not_found
