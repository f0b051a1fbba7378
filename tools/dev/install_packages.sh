#!/usr/bin/env bash
# Installs the Debian packages of a list that are missing: install_packages.sh [--if-available] LIST
# With --if-available, it does nothing if the distribution lacks one of them.
#
# A line is a name, or alternatives such as "a | b (>= 2)". Any that is installed in a version new
# enough will do; otherwise apt takes the first that the distribution has.
set -euo pipefail

if_available=false
if [[ $1 == --if-available ]]; then
  if_available=true
  shift
fi
mapfile -t wanted < <(grep -vE '^(#|$)' "$1")

# Not an error: the equivalents may be there, and whatever needs one names it if it is not.
if ! command -v apt-get >/dev/null; then
  echo "This system has no apt, so nothing is installed for you. If the next step fails, install" \
    "your system's equivalents of: ${wanted[*]%% *}" >&2
  exit 0
fi

is_installed() {
  local name least state version
  while read -r name _ least; do
    while read -r state version; do
      [[ $state == installed ]] && dpkg --compare-versions "$version" ge "${least%)}" && return
    done < <(dpkg-query --show --showformat='${db:Status-Status} ${Version}\n' "$name" 2>/dev/null)
  done <<<"${1//|/$'\n'}"
  return 1
}

missing=()
for line in "${wanted[@]}"; do
  is_installed "$line" || missing+=("$line")
done
((${#missing[@]} > 0)) || exit 0
printf -v needs '%s, ' "${missing[@]}"
needs=${needs%, }

echo "Installing missing packages: $needs" >&2
apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo here. As root, run: apt-get satisfy '$needs'" >&2
    exit 1
  fi
  apt_get=(sudo "${apt_get[@]}")
fi

# One broken third-party source fails the update, yet rarely the installation.
"${apt_get[@]}" update || echo "apt-get update failed; trying with the lists that it has." >&2
if $if_available && ! "${apt_get[@]}" satisfy --simulate "$needs" &>/dev/null; then
  echo "This distribution does not have them." >&2
  exit 0
fi
if ! "${apt_get[@]}" satisfy --yes --no-install-recommends --no-remove "$needs" >&2; then
  echo "This script removes no package, even an older version that is in the way. To see what" \
    "apt proposes, run as root: apt-get satisfy '$needs'" >&2
  exit 1
fi
