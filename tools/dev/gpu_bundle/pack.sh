#!/usr/bin/env bash
# Packs a build for a GPU host with no network or package manager: pack.sh BUILD BUNDLE
set -euo pipefail
build=$1 bundle=$2
root=$(dirname "$0")/../../..
readonly most_mib=40

if [[ ! -f $build/bin/libcria_cuda.so ]]; then
  echo "$build has no CUDA module; the bundle needs a build with nvcc." >&2
  exit 1
fi

rm -rf "${bundle:?}"/{bin,lib,data,*.py,*.tar.*}
mkdir -p "$bundle"/{bin,lib,data}
cp -P "$build"/bin/{cria,cria-bench,cria-engine-tests,cria-fault-tests,cria-kernel-tests,libcria*.so*} "$bundle/bin"
rm -f "$bundle"/bin/libcria_{lost_device,wrong_kernel}.so
find "$bundle/bin" -type f -exec strip --strip-unneeded {} +
cp -r "$root"/tests/data/{embedding,packed,parity} "$bundle/data"
cp "$root"/tools/{dev/gpu_bundle,bench/peers}/*.py "$bundle"

# The host has its own CUDA, and its own C and C++ runtimes, which must match its driver's.
readonly from_host='^lib(cria|cuda|cublas|nv|c\.|m\.|dl\.|rt\.|pthread|resolv|stdc\+\+|gcc_s)'
find "$bundle/bin" -type f -exec ldd {} + |
  awk '$2 == "=>" && $3 ~ /^\// { print $1, $3 }' | grep -Ev "$from_host" | sort -u |
  while read -r name path; do cp "$path" "$bundle/lib/$name"; done

# Several programs hold the same engine and kernels. A dictionary that spans them stores those once.
tar -cf "$bundle/programs.tar.xz" -I 'xz --threads=1 --lzma2=preset=2,dict=128MiB' \
  -C "$bundle" --sort=name --remove-files bin data lib

mib=$(du -sm "$bundle" | cut -f1)
if ((mib >= most_mib)); then
  echo "$bundle takes $mib MiB, and the limit is $most_mib; build for fewer architectures." >&2
  exit 1
fi
echo "Packed $mib MiB. On the GPU host: python3 $bundle/run.py [--out FOLDER] [PART...]"
