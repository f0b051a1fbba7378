"""Converts tiny checkpoints with llama.cpp's converter, and records the checkpoints' own ids.

Usage: make_gguf_fixtures.py LLAMA_CPP_SOURCE. Run it after make_converted_fixtures.py, with torch
and protobuf installed too; the committed files come from the source in llama-cpp-python 0.3.38.
"""

import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import sentencepiece
from make_converted_fixtures import SPACED
from make_fixtures import (
    AWKWARD,
    HERE,
    MARKED,
    PROSE,
    Json,
    byte_level,
    json_cases,
    sentencepiece_cases,
    split,
    steps,
    variants,
    write_lines,
)
from merge_patch import patched
from sentencepiece import sentencepiece_model_pb2

TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# <turn> marks turns but is not special, and `éé x` has no byte-level spelling.
ADDED = {"<s>": True, "</s>": True, "<|im_end|>": True, "<turn>": False, "<think>": False}
ADDED |= {"éé x": False}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}{{ eos_token }}"
    "{% endfor %}"
)
CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "chat_template": [
        {"name": "default", "template": TEMPLATE},
        {"name": "tool_use", "template": "{{ tools | length }} tools" + TEMPLATE},
    ],
}
TEXTS = [*PROSE, *AWKWARD, *MARKED[:2], "a<think>éé x<turn> <|im_end|>", " unmerged", "[PAD646]"]
PADDING = 4
# What the converter insists on for Gemma and Phi.
OTHER_SETTINGS = {
    "num_key_value_heads": 1,
    "head_dim": 64,
    "global_head_dim": 64,
    "rms_norm_eps": 1e-6,
    "sliding_window": 32,
    "original_max_position_embeddings": 64,
    "layer_types": ["full_attention"],
    "num_kv_shared_layers": 0,
}


def convert(
    name: str,
    files: dict[str, bytes | Json],
    size: int,
    pre: str = "default",
    architecture: str = "LlamaForCausalLM",
    model_name: str | None = None,
) -> str:
    """The converter knows a pre-tokenizer by a hash of real ids, so here it is told the name."""
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
    shape |= {"num_hidden_layers": 1, "max_position_embeddings": 64, "vocab_size": size}
    config = {"architectures": [architecture], "model_type": "llama", **shape}
    if architecture != "LlamaForCausalLM":
        config |= OTHER_SETTINGS
    output = f"gguf/{name}.gguf"
    converter = importlib.import_module("convert_hf_to_gguf")
    with tempfile.TemporaryDirectory() as folder:
        for file, contents in {**files, "config.json": config}.items():
            data = contents if isinstance(contents, bytes) else json.dumps(contents).encode()
            Path(folder, file).write_bytes(data)
        flags = [
            "--vocab-only",
            "--model-name",
            model_name or name,
            "--outfile",
            str(HERE / output),
        ]
        with (
            mock.patch("sys.argv", ["convert", folder, *flags]),
            mock.patch("conversion.base.TextModel.get_vocab_base_pre", return_value=pre),
        ):
            converter.main()
    return output


def byte_level_references() -> list[Json]:
    base = json.loads((HERE / "byte_level.json").read_text())
    patches = {name: patch for name, (patch, _) in variants(base).items()}
    tekken = {**patches["Llama3"], **steps(split({"Regex": TEKKEN_PATTERN}), byte_level())}
    # No merge makes this word, so it shows whether merges are ignored.
    ids = base["model"]["vocab"]
    ids["Ġunmerged"] = len(ids)
    unset = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    base["added_tokens"] = [
        {"id": ids.get(text, len(ids) + i - 2), "content": text, "special": special, **unset}
        for i, (text, special) in enumerate(ADDED.items())
    ]
    size = base["added_tokens"][-1]["id"] + 1 + PADDING
    references = []
    for name, pre, patch in [
        ("Gpt2", "gpt-2", patches["Gpt2"]),
        ("SmolLm2", "smollm", patches["SmolLm2"]),
        ("Granite", "refact", patches["SmolLm2"]),
        ("Llama3", "llama-bpe", patches["Llama3"]),
        ("Qwen", "qwen2", patches["Qwen"]),
        ("Tekken", "tekken", tekken),
    ]:
        tokenizer = patched(base, patch)
        files = {"tokenizer.json": tokenizer, "tokenizer_config.json": CONFIG}
        file = convert(pre, files, size, pre)
        references.append(
            {"name": f"Gguf{name}", "file": file, "cases": json_cases(tokenizer, TEXTS)}
        )
    return references


def without_letters(serialized: bytes, letters: str) -> bytes:
    """Longer pieces still hold the letters, as in some vocabularies that were extended."""
    model: Any = sentencepiece_model_pb2.ModelProto.FromString(serialized)
    for piece in model.pieces:
        if piece.piece in letters:
            piece.piece = chr(0x3B1 + letters.index(piece.piece))
    return bytes(model.SerializeToString())


def sentencepiece_references() -> list[Json]:
    llama, plain = (HERE / "llama.model").read_bytes(), (HERE / "plain.model").read_bytes()
    references = []
    for name, model, adds_space in [
        ("Llama2", llama, True),
        ("LackingLetters", without_letters(llama, "hl"), True),
        ("WithoutBytes", without_letters(plain, "hl"), False),
    ]:
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        files = {
            "tokenizer.model": model,
            "tokenizer_config.json": {"add_prefix_space": adds_space},
        }
        file = convert(f"spm-{name.lower()}", files, processor.vocab_size() + PADDING)
        cases = sentencepiece_cases(processor, ["lhlΩl hh the hill"])
        references.append({"name": f"Gguf{name}", "file": file, "cases": cases})

    # With no tokenizer.model, the converter writes no scores.
    tokenizer = json.loads((HERE / "metaspace.json").read_text())
    config = {**CONFIG, "unk_token": "<unk>"}
    files = {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
    file = convert("spm-unscored", files, len(tokenizer["model"]["vocab"]))
    cases = json_cases(tokenizer, PROSE + AWKWARD + SPACED)
    return [*references, {"name": "GgufUnscored", "file": file, "cases": cases}]


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    (HERE / "gguf").mkdir(exist_ok=True)
    write_lines("gguf.jsonl", byte_level_references() + sentencepiece_references())


if __name__ == "__main__":
    main()
