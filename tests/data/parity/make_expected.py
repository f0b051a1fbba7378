"""Records what transformers gives, in float32, for the parity tests.

Needs torch and transformers 5.27 or newer. Writes beside this file: tiny random checkpoints with
their expected values, those of three real models, and configs.json. Name some of the files to write
only those.
"""

import json
import shutil
import sys
import tempfile
from copy import deepcopy
from pathlib import Path

import torch
import transformers
from cases import (
    CONFIGS,
    PROMPTS,
    REAL_MODELS,
    SIZES,
    TINY_MODELS,
    TINY_NEW_TOKENS,
    TINY_PROMPTS,
    VARIANTS,
)
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

HERE = Path(__file__).parent


def record(model, prompt_ids, new_tokens, known_ids=None):
    """Greedy decoding past EOS, with each step's runner-up so that a near tie can be told."""
    ids = torch.tensor([prompt_ids])
    cache = transformers.DynamicCache(config=model.config)
    output = model(ids, cache=cache)
    logprobs = output.logits[0].float().log_softmax(-1)
    case = {
        "prompt_ids": prompt_ids,
        "prompt_logprobs": [round(logprobs[i, t].item(), 5) for i, t in enumerate(prompt_ids[1:])],
        "tokens": [],
        "logprobs": [],
        "runners_up": [],
        "margins": [],
    }
    for step in range(new_tokens):
        best = output.logits[0, -1].log_softmax(-1)[:known_ids].topk(2)
        case["tokens"].append(best.indices[0].item())
        case["logprobs"].append(round(best.values[0].item(), 5))
        case["runners_up"].append(best.indices[1].item())
        case["margins"].append(round((best.values[0] - best.values[1]).item(), 5))
        if step + 1 < new_tokens:
            output = model(best.indices[:1, None], cache=cache)
    return case


def write(name, cases, **others):
    lines = ",\n".join(
        json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases
    )
    head = json.dumps({"transformers": transformers.__version__, **others}, separators=(",", ":"))
    (HERE / f"{name}.json").write_text(f'{head[:-1]},"cases":[\n{lines}\n]}}\n')


def record_real_model(name):
    source = REAL_MODELS[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    rounded = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16)
    cases = []
    for prompt in PROMPTS:
        case = {"prompt": prompt, **record(model, tokenizer(prompt).input_ids, 64)}
        in_bf16 = record(rounded, case["prompt_ids"], 0)["prompt_logprobs"]
        errors = torch.tensor(in_bf16) - torch.tensor(case["prompt_logprobs"])
        case["bf16_error"] = round(errors.abs().mean().item(), 5)
        cases.append({**case, "text": tokenizer.decode(case["tokens"], skip_special_tokens=True)})
    write(name, cases)


def model_class(config):
    if hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def separate_routes(model, tokenizer):
    """Nudges the routers until no token of the records comes near a tie between experts.

    At a near tie, any rounding may choose another expert, and nothing could be compared.
    """
    least = 0.02
    routers = [one for one in model.modules() if type(one).__name__.endswith("Router")]
    inputs = {router: [] for router in routers}
    linears = {router: getattr(router, "proj", router) for router in routers}
    for router, linear in linears.items():
        linear.register_forward_pre_hook(lambda _, x, kept=inputs[router]: kept.append(x[0]))

    def nudge(router):
        weight, x = linears[router].weight, torch.cat(inputs[router])
        inputs[router].clear()
        chosen = getattr(router, "top_k", None) or router.config.top_k_experts
        logits, experts = (x @ weight.T).sort(descending=True)
        close = logits[:, chosen - 1] - logits[:, chosen] < least
        step = 0.5 * least * x[close] / x[close].square().sum(-1, keepdim=True)
        weight.index_add_(0, experts[close, chosen - 1], step)
        weight.index_add_(0, experts[close, chosen], -step)
        weight.copy_(weight.half())
        return close.any()

    for _ in range(1000):
        for text in TINY_PROMPTS if routers else []:
            record(model, tokenizer.encode(text).ids, TINY_NEW_TOKENS)
        if sum(nudge(router) for router in routers) == 0:
            return
    sys.exit("the routers keep their near ties")


def liven(model):
    """Left at 0 and 1, biases and gains could be dropped unnoticed."""
    kind = model.config.model_type
    gain = 0 if kind.startswith(("gemma2", "gemma3")) else 1
    for key, weight in model.named_parameters():
        if weight.dim() == 1:
            weight.normal_(0 if key.endswith("bias") else gain, 0.2)
        # Gemma 4 does not scale its scores, and has small gains instead.
        if kind.startswith("gemma4") and key.endswith("q_norm.weight"):
            weight.mul_(len(weight) ** -0.5)
        if key.endswith("router.scale"):
            weight.mul_(len(weight) ** 0.5)
    for key, buffer in model.named_buffers():
        if key.endswith("layer_scalar"):
            buffer.uniform_(0.5, 0.9)


def record_tiny_model(name):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**deepcopy(TINY_MODELS[name]), initializer_range=0.2)
    # Activations are then about as large in a wider model.
    text = config.get_text_config()
    text.initializer_range = 0.13 if text.hidden_size > 64 else 0.2
    model = model_class(config).from_config(config)
    liven(model)
    # As in the real models, some activations are beyond f16's range.
    large = ("0.self_attn.v_proj.weight", "0.mlp.up_proj.weight", "0.per_layer_input_gate.weight")
    for key, weight in model.named_parameters():
        if "gemma" in name and key.endswith(large):
            weight.mul_(2**15)
        if "gemma" in name and key.endswith("0.experts.gate_up_proj"):
            weight.chunk(2, dim=1)[1].mul_(2**15)

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()

    rounded = deepcopy(model).eval()
    for tensor in rounded.state_dict().values():
        tensor.copy_(tensor.half())
    separate_routes(rounded, tokenizer)
    folder = HERE / name
    rounded.half().save_pretrained(
        folder,
        max_shard_size="120KB" if name == "tiny_llama" else "1GB",
        save_original_format=not name.endswith("stacked"),
    )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write(name, tiny_cases(folder))


def tiny_cases(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    config = transformers.AutoConfig.from_pretrained(folder)
    # PyTorch's fused attention has no soft cap.
    attention = "eager" if config.model_type == "gemma2" else None
    model = model_class(config).from_pretrained(
        folder, dtype=torch.float32, attn_implementation=attention
    )
    known_ids = tokenizer.get_vocab_size()
    return [
        {"prompt": text, **record(model, tokenizer.encode(text).ids, TINY_NEW_TOKENS, known_ids)}
        for text in TINY_PROMPTS
    ]


def record_variant(name):
    weights, changes = VARIANTS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(HERE / weights, Path(scratch, name))
        config = json.loads((folder / "config.json").read_text()) | changes
        config = {key: value for key, value in config.items() if value is not ...}
        (folder / "config.json").write_text(json.dumps(config))
        write(name, tiny_cases(folder), weights=weights, config=config)


def record_config(stated):
    """What a model that transformers builds from this config.json really uses."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(stated))
        config = transformers.AutoConfig.from_pretrained(folder)
    model = transformers.AutoModel.from_config(config)
    attentions = [layer.self_attn for layer in model.layers]
    # Mistral alone keeps its window in the config, not in the layers.
    holders = [config] * len(attentions) if config.model_type == "mistral" else attentions
    return {
        "config": stated,
        "kv_heads": attentions[0].k_proj.out_features // attentions[0].head_dim,
        "windows": [getattr(holder, "sliding_window", None) or 0 for holder in holders],
        "attention_factor": model.rotary_emb.attention_scaling,
        "frequencies": [float(f"{value:.7g}") for value in model.rotary_emb.inv_freq.tolist()],
    }


if __name__ == "__main__":
    # Older versions ignore the `cache` argument, so a continuation would lose its prompt.
    if tuple(map(int, transformers.__version__.split(".")[:2])) < (5, 27):
        sys.exit(f"this needs transformers 5.27 or newer, not {transformers.__version__}")
    torch.set_grad_enabled(False)
    for name in sys.argv[1:] or [*TINY_MODELS, *VARIANTS, *REAL_MODELS, "configs"]:
        if name == "configs":
            write(name, [record_config({**SIZES, **stated}) for stated in CONFIGS])
        elif name in VARIANTS:
            record_variant(name)
        elif name in TINY_MODELS:
            record_tiny_model(name)
        else:
            record_real_model(name)
