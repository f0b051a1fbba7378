"""Writes blocks.gguf and rounded.gguf beside this file. Needs the gguf package.

For each type, the tensor TYPE has random blocks, and TYPE.expected what that package makes of them.
Random bytes reach codes and factors that a quantiser seldom picks. rounded.gguf has some
weights, and what the package's quantiser, which is llama.cpp's to the bit, makes of them.
"""

from pathlib import Path

import gguf
import numpy as np

ROWS, COLUMNS = 3, 512
# Where a block has its f16 numbers.
HALVES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
}


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_rounded() -> None:
    weights = np.random.default_rng(1).normal(0, 0.02, COLUMNS).astype(np.float32)
    weights[:32] = [127, *np.arange(-15, 16) + 0.5]  # ties
    weights[32:64] = 0
    weights[64:96] *= 1e-3  # a scale that is subnormal in f16
    kind = gguf.GGMLQuantizationType.Q8_0
    writer = gguf.GGUFWriter(Path(__file__).with_name("rounded.gguf"), "rounded")
    writer.add_tensor("original", weights)
    writer.add_tensor("Q8_0", gguf.dequantize(gguf.quantize(weights, kind), kind))
    finish(writer)


def write_blocks() -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(Path(__file__).with_name("blocks.gguf"), "blocks")
    for name, halves in HALVES.items():
        kind = gguf.GGMLQuantizationType[name]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (ROWS * COLUMNS // weights, size), np.uint8)
        for place in halves:
            high = blocks[:, place + 1]
            high[high & 0x7C == 0x7C] ^= 0x40  # no infinity or NaN
            high[0] &= 0x83  # a subnormal
        rows = blocks.reshape(ROWS, -1)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.expected", gguf.dequantize(rows, kind))
    finish(writer)


if __name__ == "__main__":
    write_blocks()
    write_rounded()
