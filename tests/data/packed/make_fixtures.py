"""Writes tiny random checkpoints, quantised by each method's own library, beside this file.

Each has an expected.json with a hash of every weight as that library unpacks it, and the logprobs
that transformers gives in float32 on those weights. Name some of the folders to write only those.

Needs torch, transformers 5.27 and compressed-tensors 0.21, and without their dependencies autoawq
0.2.9, auto-gptq 0.7.1 and gptqmodel 7.7. `compressed_order` is written only if it is named, and
needs compressed-tensors 0.9.4.
"""

import json
import shutil
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import packers
import torch
import transformers
from packers import Packed
from safetensors.torch import save_file
from torch import nn
from transformers.pytorch_utils import Conv1D

HERE = Path(__file__).parent
SIZES = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 192,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "max_position_embeddings": 64,
    "tie_word_embeddings": True,
}
GPT2 = {
    "vocab_size": 256,
    "n_embd": 64,
    "n_inner": 96,
    "n_layer": 1,
    "n_head": 1,
    "n_positions": 64,
}


@dataclass
class Fixture:
    config: dict[str, Any]
    settings: dict[str, Any]
    pack: Callable[[str, Any], Packed | None]  # from a module's last name, and the module
    dtype: torch.dtype = torch.float16
    also: list[str] = field(default_factory=list)  # modules outside the layers
    settings_file: str = "config.json"
    weights_file: str = "model.safetensors"


def order_seed(name: str) -> int:
    """Gate and up share an order, as they do an input. The others each get their own."""
    return zlib.crc32(name.replace("gate", "up").encode())


def awq() -> Fixture:
    """With biases, and a part of the fused QKV that is left in 16 bits."""
    settings = {"quant_method": "awq", "version": "GEMM", "bits": 4, "group_size": 64}
    return Fixture(
        {**SIZES, "model_type": "qwen2", "hidden_size": 128},
        {**settings, "zero_point": True, "modules_to_not_convert": ["k_proj"]},
        lambda name, module: None if name == "k_proj" else packers.awq(module, 64),
    )


def auto_gptq() -> Fixture:
    """As AutoGPTQ saves it, with act-order, zero biases and short last groups."""
    return Fixture(
        {**SIZES, "model_type": "llama", "hidden_size": 96, "intermediate_size": 160},
        {"bits": 4, "group_size": 64, "desc_act": True, "sym": False, "is_marlin_format": False},
        lambda name, module: packers.auto_gptq(module, 4, 64, False, order_seed(name)),
        settings_file="quantize_config.json",
        weights_file="gptq_model-4bit-64g.safetensors",
    )


def gptq_gpt2() -> Fixture:
    return Fixture(
        {**GPT2, "model_type": "gpt2", "bos_token_id": 1, "eos_token_id": 2},
        {"quant_method": "gptq", "bits": 8, "group_size": 32, "desc_act": True, "sym": True},
        lambda name, module: packers.auto_gptq(module, 8, 32, True, order_seed(name)),
    )


def gptq_v1() -> Fixture:
    """With other settings for some modules, and a packed head in act-order."""
    overrides = {"+:.*down_proj": {"bits": 8, "group_size": 64}, "+:.*v_proj": {"group_size": -1}}
    settings = {"quant_method": "gptq", "checkpoint_format": "gptq", "pack_dtype": "int32"}

    def pack(name: str, module: nn.Module) -> Packed:
        bits, group = {"down_proj": (8, 64), "v_proj": (4, -1)}.get(name, (4, 32))
        return packers.gptqmodel(module, bits, group, 1, 1 if name == "lm_head" else None)

    return Fixture(
        {**SIZES, "model_type": "mistral", "tie_word_embeddings": False},
        {**settings, "bits": 4, "group_size": 32, "sym": False, "dynamic": overrides},
        pack,
        also=["lm_head"],
    )


def gptq_v2() -> Fixture:
    return Fixture(
        {**SIZES, "model_type": "qwen3"},
        {"quant_method": "gptq", "checkpoint_format": "gptq_v2", "bits": 4, "group_size": 32},
        lambda _, module: packers.gptqmodel(module, 4, 32, 2, None),
    )


def compressed(config: dict[str, Any], groups: dict[str, tuple[str, dict[str, Any]]]) -> Fixture:
    """`groups` gives a format and the weights' settings for each pattern of names."""
    from compressed_tensors.quantization import QuantizationConfig, QuantizationScheme

    static = {"num_bits": 8, "strategy": "tensor"}
    schemes = {
        names: QuantizationScheme(
            targets=[f"re:.*({names})$"],
            format=form,
            weights=weights,
            input_activations=static if form == "int-quantized" else None,
        )
        for names, (form, weights) in groups.items()
    }
    stated = QuantizationConfig(
        config_groups={f"group_{i}": scheme for i, scheme in enumerate(schemes.values())},
        format="mixed-precision",
        quantization_status="compressed",
    )
    by_name = {name: scheme for names, scheme in schemes.items() for name in names.split("|")}
    return Fixture(
        config,
        {**stated.model_dump(mode="json"), "sparsity_config": {}, "transform_config": {}},
        lambda name, module: packers.compressed(module, by_name[name]),
        torch.bfloat16,
        also=[name for name in by_name if not name.endswith("_proj")],
    )


def compressed_packed() -> Fixture:
    grouped = {"strategy": "group", "group_size": 32}
    weights = {
        "q_proj|embed_tokens": {"num_bits": 4, **grouped},
        "k_proj": {"num_bits": 4, "strategy": "channel"},
        "v_proj": {"num_bits": 8, "strategy": "channel", "symmetric": False},
        "o_proj": {"num_bits": 8, **grouped, "symmetric": False},
        "gate_proj|up_proj": {"num_bits": 4, **grouped, "symmetric": False},
        "down_proj": {"num_bits": 8, "strategy": "group", "group_size": 96},
    }
    return compressed(
        {**SIZES, "model_type": "granite", "attention_multiplier": 0.125},
        {names: ("pack-quantized", args) for names, args in weights.items()},
    )


def compressed_bytes() -> Fixture:
    """The blocks overhang the matrix both ways."""
    fp8 = {"type": "float", "num_bits": 8}
    block = {"strategy": "block", "block_structure": [48, 128]}
    return compressed(
        {**SIZES, "model_type": "llama"},
        {
            "q_proj": ("int-quantized", {"strategy": "channel"}),
            "k_proj": ("int-quantized", {"strategy": "tensor", "symmetric": False}),
            "v_proj": (
                "int-quantized",
                {"strategy": "group", "group_size": 32, "symmetric": False},
            ),
            "o_proj": ("float-quantized", {**fp8, "strategy": "tensor"}),
            "gate_proj|up_proj": ("float-quantized", {**fp8, "strategy": "channel"}),
            "down_proj": ("float-quantized", {**fp8, **block}),
        },
    )


def compressed_order() -> Fixture:
    from compressed_tensors.quantization import QuantizationArgs

    args = QuantizationArgs(num_bits=4, strategy="group", group_size=32, actorder="group")
    groups = {"group_0": {"targets": ["Linear"], "weights": args.model_dump(mode="json")}}
    return Fixture(
        {**SIZES, "model_type": "llama"},
        {"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": groups},
        lambda name, module: packers.compressed_with_order(module, args, order_seed(name)),
    )


def fp8(model_type: str, block: list[int] | None) -> Fixture:
    return Fixture(
        {**SIZES, "model_type": model_type},
        transformers.FineGrainedFP8Config(weight_block_size=block).to_dict(),
        lambda _, module: packers.fp8(module, block),
        torch.bfloat16,
    )


def hash_of(weight: torch.Tensor) -> int:
    """64-bit FNV-1a, over words: each weight's bits as an f32, row by row."""
    state = 0xCBF29CE484222325
    for word in weight.float().contiguous().view(torch.uint32).flatten().tolist():
        state = (state ^ word) * 0x100000001B3 % 2**64
    return state


def write(folder: Path, fixture: Fixture) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**fixture.config, initializer_range=0.15)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for key, weight in model.named_parameters():
        if weight.dim() == 1:
            weight.normal_(0 if key.endswith("bias") else 1, 0.2)
        weight.data = weight.data.to(fixture.dtype)
    stored = {key: weight.data.clone() for key, weight in model.named_parameters()}

    matrices = {}
    for path, module in model.named_modules():
        name = path.rpartition(".")[2]
        in_layer = isinstance(module, nn.Linear | Conv1D) and name != "lm_head"
        packed = fixture.pack(name, module) if in_layer or name in fixture.also else None
        if packed is None:
            continue
        del stored[f"{path}.weight"]
        stored |= {f"{path}.{part}": tensor.contiguous() for part, tensor in packed.stored.items()}
        is_conv = isinstance(module, Conv1D)
        matrices[f"{path}.weight"] = {
            "shape": list(module.weight.shape),
            "conv1d": is_conv,
            "dtype": str(packed.weight.dtype).removeprefix("torch."),
            "hash": hash_of(packed.weight),
        }
        unpacked = packed.weight if packed.exact is None else packed.exact
        module.weight.data = unpacked.T if is_conv else unpacked

    ids = torch.randint(256, (40,))
    logprobs = model.float().eval()(ids[None]).logits[0].log_softmax(-1)
    scored = [round(logprobs[i, token].item(), 5) for i, token in enumerate(ids[1:])]

    files = {"config.json": config.to_diff_dict()}
    if fixture.settings_file == "config.json":
        files["config.json"]["quantization_config"] = fixture.settings
    else:
        files[fixture.settings_file] = fixture.settings
    files["expected.json"] = {"matrices": matrices, "ids": ids.tolist(), "logprobs": scored}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for file, contents in files.items():
        (folder / file).write_text(json.dumps(contents, separators=(",", ":")) + "\n")
    save_file(stored, folder / fixture.weights_file, {"format": "pt"})
    shutil.copy(HERE.parent / "parity/tiny_llama/tokenizer.json", folder)


FIXTURES: dict[str, Callable[[], Fixture]] = {
    "awq": awq,
    "auto_gptq": auto_gptq,
    "gptq_gpt2": gptq_gpt2,
    "gptq_v1": gptq_v1,
    "gptq_v2": gptq_v2,
    "compressed_packed": compressed_packed,
    "compressed_bytes": compressed_bytes,
    "compressed_order": compressed_order,
    "fp8_block": lambda: fp8("qwen3", [32, 64]),
    "fp8_scalar": lambda: fp8("llama", None),
}

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for chosen in sys.argv[1:] or sorted(FIXTURES.keys() - {"compressed_order"}):
        write(HERE / chosen, FIXTURES[chosen]())
