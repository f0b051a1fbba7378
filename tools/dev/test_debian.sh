#!/usr/bin/env bash
# Runs the README's two commands on this checkout's files in a fresh Debian 13 root:
# test_debian.sh [FOLDER]. A root in FOLDER is kept, and the next run goes on from it.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly release=trixie
readonly bundle=/etc/ssl/certs/ca-certificates.crt

as_root=()
((EUID == 0)) || as_root=(sudo)

# Mounts made under this exist for its processes alone, and those end with it. So deleting the root
# can never reach the host's files.
isolated() { "${as_root[@]}" unshare --mount --propagation private --pid --kill-child "$@"; }

tools/dev/install_packages.sh \
  <(printf '%s\n' ca-certificates debian-archive-keyring debootstrap git)

if (($# > 0)); then
  root=$(realpath --canonicalize-missing "$1")/$release
else
  scratch=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
  trap '"${as_root[@]}" rm -rf --one-file-system "$scratch"' EXIT
  root=$scratch/$release
fi

# The host's way to the network, and none of its other settings.
mapfile -t network < <(env | grep -iE \
  '^((https?|no)_proxy|HF_ENDPOINT|HF_HUB_[A-Z]+_TIMEOUT|PIP_(INDEX_URL|DEFAULT_TIMEOUT))=')

# Only make is added, so that a package missing from packages.txt fails here.
if [[ ! -d $root/cria ]]; then
  echo "Installing Debian $release into $root" >&2
  isolated --mount-proc env "${network[@]}" \
    debootstrap --variant=minbase --include=make "$release" "$root" >/dev/null
fi
"${as_root[@]}" install -m 644 /etc/hosts /etc/resolv.conf "$root/etc/"
"${as_root[@]}" install -m 644 -D "${SSL_CERT_FILE:-$bundle}" \
  "$root/usr/local/share/ca-certificates/host.crt"
"${as_root[@]}" mkdir -p "$root/cria"
git ls-files -z --cached --others --exclude-standard |
  tar --create --null --files-from - --ignore-failed-read |
  "${as_root[@]}" tar --extract --no-same-owner --directory "$root/cria"

settings=(HOME=/root PATH=/usr/sbin:/usr/bin "${network[@]}" "PIP_CERT=$bundle"
  CMAKE_ARGS=-DCRIA_WERROR=ON CRIA_REQUIRE_MODEL=1)
mapfile -t -O "${#settings[@]}" settings < <(env | grep -E '^(CMAKE_BUILD|CTEST)_PARALLEL_LEVEL=')
commands='cd /cria && make run && make test'
cache=
if [[ ${CMAKE_CXX_COMPILER_LAUNCHER:-} == ccache ]]; then
  cache=$(ccache --get-config cache_dir)
  mkdir -p "$cache"
  settings+=(CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=/mnt CCACHE_DEPEND=1
    "CCACHE_MAXSIZE=$(ccache --get-config max_size)")
  commands="/cria/tools/dev/install_packages.sh <(echo ccache) && $commands"
fi

isolated --mount-proc="$root/proc" bash -es -- "$root" "$cache" "${settings[@]}" \
  bash -c "$commands" <<'END'
root=$1 cache=$2
shift 2
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
[[ -z $cache ]] || mount --bind "$cache" "$root/mnt"
chroot "$root" env --ignore-environment "$@" </dev/null
END
echo "make run and make test pass on Debian $(<"$root/etc/debian_version")."
