"""Writes a GGUF file of random weights in a real model's shape, with the types of Q4_K_M.

It is for timing a family whose weights are not at hand. The tokenizer is another GGUF's, padded.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType


class Shape(NamedTuple):
    architecture: str
    vocabulary: int
    hidden: int
    mlp: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    experts: int = 0


SHAPES = {
    "gemma-3-1b": Shape("gemma3", 262144, 1152, 6912, 26, 4, 1, 256),
    "qwen3-30b-a3b-12-layers": Shape("qwen3moe", 151936, 2048, 768, 12, 32, 4, 128, experts=128),
}

# Where a block has its f16 scales, and values that keep the weights small and centred.
SCALES = {
    Type.Q4_K: {0: 1e-4, 2: 7.5e-4},
    Type.Q6_K: {208: 1e-5},
    Type.Q5_0: {0: 2e-3},
    Type.Q8_0: {0: 2.5e-4},
}


def write_settings(writer: Any, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.mlp)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(8)
        writer.add_expert_feed_forward_length(shape.mlp)
    else:
        writer.add_sliding_window(512)


def copy_tokenizer(writer: Any, source: Path, size: int) -> None:
    for key, field in gguf.GGUFReader(source).fields.items():
        if not key.startswith("tokenizer.ggml."):
            continue
        value = field.contents()
        if key.endswith(".tokens"):
            value += [f"[PAD{token}]" for token in range(len(value), size)]
        elif key.endswith(".token_type"):
            value += [int(gguf.TokenType.UNUSED)] * (size - len(value))
        writer.add_key_value(key, value, *field.types)


def write_tensors(writer: Any, shape: Shape) -> None:
    random = np.random.default_rng(0)

    def matrix(name: str, *sizes: int, is_finer: bool = False) -> None:
        kind = Type.Q6_K if is_finer else Type.Q4_K
        if sizes[-1] % 256 != 0:
            kind = Type.Q8_0 if is_finer else Type.Q5_0
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(256, size=(*sizes[:-1], sizes[-1] // weights, size), dtype="u1")
        for offset, scale in SCALES[kind].items():
            blocks[..., offset : offset + 2] = np.array([scale], "<f2").view("u1")
        writer.add_tensor(f"{name}.weight", blocks.reshape(*sizes[:-1], -1), raw_dtype=kind)

    def norms(size: int, *names: str) -> None:
        for name in names:
            writer.add_tensor(f"{name}.weight", np.ones(size, "f4"))

    hidden, layers = shape.hidden, shape.layers
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    matrix("token_embd", shape.vocabulary, hidden, is_finer=not shape.experts)
    if shape.experts:
        matrix("output", shape.vocabulary, hidden, is_finer=True)
    norms(hidden, "output_norm")
    for layer in range(layers):
        at = f"blk.{layer}."
        is_finer = not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2
        norms(hidden, at + "attn_norm", at + "ffn_norm")
        norms(shape.head_size, at + "attn_q_norm", at + "attn_k_norm")
        matrix(at + "attn_q", queries, hidden)
        matrix(at + "attn_k", keys, hidden)
        matrix(at + "attn_v", keys, hidden, is_finer=is_finer)
        matrix(at + "attn_output", hidden, queries)
        stack, suffix = ([shape.experts], "_exps") if shape.experts else ([], "")
        matrix(f"{at}ffn_gate{suffix}", *stack, shape.mlp, hidden)
        matrix(f"{at}ffn_up{suffix}", *stack, shape.mlp, hidden)
        matrix(f"{at}ffn_down{suffix}", *stack, hidden, shape.mlp, is_finer=is_finer)
        if shape.experts:
            router = random.normal(0, 0.02, (shape.experts, hidden)).astype("f4")
            writer.add_tensor(at + "ffn_gate_inp.weight", router)
        else:
            norms(hidden, at + "post_attention_norm", at + "post_ffw_norm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("tokenizer", type=Path, help="a GGUF file with a smaller vocabulary")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    writer = gguf.GGUFWriter(arguments.output, shape.architecture)
    write_settings(writer, shape)
    copy_tokenizer(writer, arguments.tokenizer, shape.vocabulary)
    write_tensors(writer, shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
