#!/usr/bin/env bash
# What only the PTX simulator can check of the build in build/: test_simulated.sh SIMULATOR
set -euo pipefail
cd "$(dirname "$0")/../.."
simulator=${1:?name the simulator, as in: make test-simulated GPU_LAUNCHER=path/to/ptxsim}

# An RTX 4090 runs other code than an H100, with under half the shared memory.
echo "== A short pass as sm_89"
PTXSIM_ARCH=89 PTXSIM_SMS=128 PTXSIM_SHUFFLE=1 CRIA_REQUIRE_CUDA=1 \
  "$simulator" ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" \
  --tests-regex '^((Matmul|CudaQuantised).*TileEdge|CudaQuantised.Parts|Backends.(Logits|Qwen3|Gpt2|AWide|AnEightBitCacheE)|Attention.EqualsFloat64For|Parity.(TinyLlamaM|TinyMixtral|GgufQuantisedQwen3Moe)|Guest.Every).*/cuda$'

# A minimal toolkit has no disassembler.
if ! command -v cuobjdump >/dev/null || ! command -v nvdisasm >/dev/null; then
  tools=$PWD/build/disassembler
  [[ -x $tools/nvidia/cu13/bin/nvdisasm ]] ||
    .venv-tests/bin/pip install --quiet --target "$tools" nvidia-cuda-{cuobjdump,nvdisasm}==13.2.86
  PATH=$tools/nvidia/cu13/bin:$PATH
fi
echo "== Counts for one layer of each shape"
tools/bench/gpu_counts.py "$simulator"
