#!/usr/bin/env bash
# Installs the Debian packages of a list that are missing: install_packages.sh [--if-available] LIST
# With --if-available, it does nothing if the distribution lacks one of them.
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
    "your system's equivalents of: ${wanted[*]%%|*}" >&2
  exit 0
fi

missing=()
for entry in "${wanted[@]}"; do
  IFS='|' read -ra alternatives <<<"$entry"
  states=$(dpkg-query --show --showformat='${db:Status-Status}\n' "${alternatives[@]}" 2>&1 || true)
  grep -qx installed <<<"$states" || missing+=("${alternatives[0]}")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing missing packages: ${missing[*]}" >&2
apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  apt_get=(sudo "${apt_get[@]}")
fi

# One broken third-party source fails the update, yet rarely the installation.
"${apt_get[@]}" update || echo "apt-get update failed; trying with the lists that it has." >&2
if $if_available && ! apt-cache show "${missing[@]}" &>/dev/null; then
  echo "This distribution does not have them." >&2
  exit 0
fi
"${apt_get[@]}" install --yes --no-install-recommends --no-remove "${missing[@]}" >&2
