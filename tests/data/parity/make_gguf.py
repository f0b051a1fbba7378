"""Writes the GGUF files of the parity tests into gguf/: make_gguf.py LLAMA_CPP [NAME...]

LLAMA_CPP is llama.cpp's source, for its converter. Needs llama-cpp-python, for its quantiser, and
what make_expected.py needs. The tiny checkpoints are converted as they are. Each quantised model is
recorded as transformers runs its dequantised weights.
"""

import ctypes
import re
import sys
import tempfile
from copy import deepcopy
from pathlib import Path
from typing import Any

LLAMA_CPP = Path(sys.argv[1])
sys.path[1:1] = [str(LLAMA_CPP), str(LLAMA_CPP / "gguf-py")]

import conversion  # noqa: E402
import gguf  # noqa: E402
import make_expected as parity  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from cases import GEMMA4_ROUTED, GEMMA4_SMALL, TINY, TINY_MODELS, TINY_NEW_TOKENS, TINY_PROMPTS  # noqa: E402
from conversion.llama import LlamaModel  # noqa: E402
from tokenizers import Tokenizer  # noqa: E402

OUT = parity.HERE / "gguf"
ROUTER = re.compile(r"(mlp\.gate|router\.proj)\.weight")
TOKENIZER = Tokenizer.from_file(str(parity.HERE / "tiny_llama/tokenizer.json"))

# The converter's options. `keys` are what it leaves out or, for these odd shapes, gets wrong.
CONVERTED: dict[str, dict[str, Any]] = {
    "tiny_llama": {"split_max_tensors": 12, "small_first_shard": True},
    "tiny_llama_biases": {"fuse_qkv": True},
    "tiny_qwen2": {"keys": {"sliding_window": 27, "sliding_window_pattern": [False, True]}},
    "tiny_qwen3": {"keys": {"sliding_window": 45, "sliding_window_pattern": 2}},
    "tiny_granite": {"keys": {"key_length": 64, "value_length": 64, "rope_dimension_count": 64}},
    "tiny_gemma2": {},
    "tiny_gemma3": {"keys": {"sliding_window_pattern": 2}},
    "tiny_gemma4": {},
    "tiny_gemma4_routed": {},
    "tiny_qwen3_moe": {},
    "tiny_mixtral": {},
    "tiny_phi3": {},
    "tiny_smollm3": {},
    "tiny_ministral3": {},
    "tiny_gpt2": {"keys": {"feed_forward_length": 56}},
}

# K types need rows that are multiples of 256. The narrower models get the quantiser's fallbacks.
WIDE = {**TINY, "hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4}
NARROW = {"hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 1}
MATRICES = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
EVERY_TYPE = [
    ["Q2_K", "F32", "Q8_0", "Q3_K", "Q4_0", "Q5_1", "IQ4_XS"],
    ["Q5_0", "Q4_1", "BF16", "Q5_K", "IQ4_NL", "Q4_K", "Q6_K"],
]
ROUTING_KEYS = ["model_type", "enable_moe_block", "num_experts", "top_k_experts"]
QUANTISED: dict[str, dict[str, Any]] = {
    "llama_q4_k_m": {
        "config": {
            **TINY_MODELS["tiny_llama"],
            **WIDE,
            "num_hidden_layers": 1,
            "num_key_value_heads": 2,
            "attention_bias": True,
        },
        "file_type": "Q4_K_M",
    },
    "qwen3_every_type": {
        "config": {**WIDE, "model_type": "qwen3", "tie_word_embeddings": True},
        "file_type": "Q4_K_M",
        "types": {
            f"blk.{layer}.{matrix}.weight": kind
            for layer, kinds in enumerate(EVERY_TYPE)
            for matrix, kind in zip(MATRICES, kinds, strict=True)
        },
    },
    "granite_fused_q5_k_m": {
        "config": {**TINY_MODELS["tiny_granite"], **NARROW},
        "file_type": "Q5_K_M",
        "options": {"fuse_qkv": True},
    },
    # In the second layer, the gates and the ups cannot share a matmul.
    "qwen3_moe_q4_k_m": {
        "config": {
            **TINY_MODELS["tiny_qwen3_moe"],
            "hidden_size": 256,
            "head_dim": 16,
            "moe_intermediate_size": 32,
            # With more, the router magnifies the rounding of f16, in transformers too.
            "initializer_range": 0.06,
        },
        "file_type": "Q4_K_M",
        "types": {"blk.1.ffn_gate_exps.weight": "Q5_K"},
    },
    "gemma4_q4_0": {
        "config": {
            **GEMMA4_SMALL,
            **{key: GEMMA4_ROUTED[key] for key in ROUTING_KEYS},
            "hidden_size": 64,
            "intermediate_size": 32,
            "moe_intermediate_size": 32,
            "hidden_size_per_layer_input": 32,
        },
        "file_type": "Q4_0",
    },
    "phi3_q5_0": {
        "config": {**TINY_MODELS["tiny_phi3"], "intermediate_size": 64},
        "file_type": "Q5_0",
    },
    "gpt2_q4_0": {
        "config": {**TINY_MODELS["tiny_gpt2"], "n_inner": None, "n_layer": 1},
        "file_type": "Q4_0",
    },
}


def convert(folder: Path, out: Path, keys: dict[str, Any] | None = None, **options: Any) -> None:
    config = conversion.ModelBase.load_hparams(folder, is_mistral_format=False)
    config.setdefault("n_ctx", config.get("n_positions"))
    family = conversion.get_model_class(config["architectures"][0])
    converter = family(
        folder, gguf.LlamaFileType.MOSTLY_F16, out, hparams=config, eager=True, **options
    )
    converter = getattr(converter, "impl", converter)  # Mistral 3's hands over to another
    writer = converter.gguf_writer

    def set_vocabulary() -> None:
        """The converter knows only real tokenizers. It needs a merge; this one never applies."""
        size = config.get("text_config", config)["vocab_size"]
        tokens = [TOKENIZER.id_to_token(i) or f"[PAD{i}]" for i in range(size)]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(tokens)
        writer.add_token_types([5 if token.startswith("[PAD") else 1 for token in tokens])
        writer.add_token_merges(["Ā Ā"])
        for key, value in (keys or {}).items():
            getattr(writer, f"add_{key}")(value)

    converter.set_vocab = set_vocabulary
    converter.write()


def quantise(source: Path, out: Path, file_type: str, types: dict[str, str]) -> None:
    import llama_cpp

    overrides = (llama_cpp.llama_model_tensor_override * (len(types) + 1))(
        *((name.encode(), gguf.GGMLQuantizationType[kind]) for name, kind in types.items())
    )
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = gguf.LlamaFileType[f"MOSTLY_{file_type}"]
    settings.tt_overrides = overrides
    settings.nthread = 1
    if llama_cpp.llama_model_quantize(bytes(source), bytes(out), ctypes.byref(settings)) != 0:
        sys.exit(f"cannot quantise {source}")


def load_dequantised(model: Any, path: Path) -> None:
    """Undoes what the converter did. Each weight must then lie close to what it was."""
    file = gguf.GGUFReader(path)
    stored = {t.name: torch.tensor(gguf.dequantize(t.data, t.tensor_type)) for t in file.tensors}
    print(path.name, *sorted({tensor.tensor_type.name for tensor in file.tensors}))
    config = model.config
    architecture = gguf.MODEL_ARCH[
        config.model_type.removesuffix("_text").replace("3_moe", "3moe").upper()
    ]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for key, weight in model.named_parameters():
        if key.endswith("scale"):
            continue  # Gemma 4's routers have vectors with no name in the map
        module = key.removesuffix(".bias").removesuffix(".weight")
        name = names.get_name(module) or f"blk.{key.split('.')[2]}.ffn_gate_up_exps"
        name += ".bias" if key.endswith(".bias") else ".weight"
        part = name.split(".")[-2]
        if name in stored:
            found = stored[name]
        elif part == "ffn_gate_up_exps":
            found = torch.cat([stored[name.replace("gate_up", one)] for one in ("gate", "up")], 1)
        else:
            keys = config.num_key_value_heads * config.head_dim
            fused = stored[name.replace(part, "attn_qkv")]
            found = fused.split([len(fused) - 2 * keys, keys, keys])[MATRICES.index(part)]
        if config.model_type in ("llama", "granite") and part in ("attn_q", "attn_k"):
            order = LlamaModel.permute(
                torch.arange(len(found)), len(found) // config.head_dim, None
            )
            found = found[order.argsort()]
        if config.model_type == "gpt2" and name.startswith("blk.") and found.dim() == 2:
            found = found.T
        assert (found - weight).norm() < 0.4 * weight.norm(), key
        weight.copy_(found)


def record_quantised(name: str, folder: Path) -> None:
    recipe = QUANTISED[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        **{"initializer_range": 0.1, **deepcopy(recipe["config"])}
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    parity.liven(model)
    model.save_pretrained(folder)
    TOKENIZER.save(str(folder / "tokenizer.json"))

    path = OUT / f"{name}.gguf"
    convert(folder, folder / "f16.gguf", model_name=name, **recipe.get("options", {}))
    quantise(folder / "f16.gguf", path, recipe["file_type"], recipe.get("types", {}))
    load_dequantised(model, path)
    parity.separate_routes(model, TOKENIZER)
    routers = [one for key, one in model.named_parameters() if ROUTER.search(key)]
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name.endswith("ffn_gate_inp.weight"):
            tensor.data[...] = routers[int(tensor.name.split(".")[1])].numpy()
    cases = [
        {"prompt": text, **parity.record(model, TOKENIZER.encode(text).ids, TINY_NEW_TOKENS)}
        for text in TINY_PROMPTS
    ]
    parity.write(f"gguf/{name}", cases)


def main() -> None:
    torch.set_grad_enabled(False)
    OUT.mkdir(exist_ok=True)
    for name in sys.argv[2:] or [*CONVERTED, *QUANTISED]:
        if name in CONVERTED:
            convert(parity.HERE / name, OUT / f"{name}.gguf", **CONVERTED[name])
        else:
            with tempfile.TemporaryDirectory() as folder:
                record_quantised(name, Path(folder))


if __name__ == "__main__":
    main()
