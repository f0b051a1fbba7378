"""Prints the RMS error of llama.cpp's quantiser on standard normal weights, which
quantise_test.cpp has to beat: llama_cpp_errors.py PATH/libggml-base.so
"""

import ctypes
import sys

import gguf
import numpy as np

ggml = ctypes.CDLL(sys.argv[1])
weights = np.random.default_rng(0).standard_normal(1 << 20, dtype=np.float32)
for name in ("Q5_0", "Q6_K", "Q4_K"):
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.zeros(gguf.quant_shape_to_byte_shape(weights.shape, kind), np.uint8)
    first, rows, columns = map(ctypes.c_int64, (0, 1, weights.size))
    ggml.ggml_quantize_chunk(int(kind), weights.ctypes, blocks.ctypes, first, rows, columns, None)
    print(name, f"{(gguf.dequantize(blocks, kind) - weights).std():.3g}")
