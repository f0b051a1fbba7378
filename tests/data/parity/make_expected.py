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
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

HERE = Path(__file__).parent
REAL_MODELS = {
    "default_model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "distilgpt2": "distilbert/distilgpt2",
}
PROMPTS = [
    "Once upon a time,",
    "The capital of France is",
    'def fibonacci(n):\n    """Returns the n-th Fibonacci number."""\n',
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "Les 3 cafés de Zürich — 東京にもある — coûtent 12,50 € chacun 🙂, et",
    "The lighthouse keeper had kept the same routine for thirty-one years. At dusk he climbed the "
    "one hundred and twelve steps, trimmed the wick, polished the lens and wrote the weather in a "
    "book that nobody read. At midnight he made tea. At dawn he put out the light, slept until "
    "noon, and rowed to the village if the sea allowed it. The villagers thought him dull, and he "
    "thought them hurried, and so they got on very well. Then, one evening in November, a letter "
    "came from the harbour board. It said that the light was to be made automatic in the spring, "
    "that the board thanked him for his service, and that the cottage would be sold. He read it "
    "twice, folded it, and climbed the steps as usual. When he reached the top, he",
]

# Each byte is a token. With its continuation, the long prompt crosses two chunks of 128 keys.
TINY_PROMPTS = [PROMPTS[0], PROMPTS[-1][:290]]
TINY_NEW_TOKENS = 24
TINY = {
    "vocab_size": 256,
    "hidden_size": 40,
    "intermediate_size": 56,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "max_position_embeddings": 512,
}
ORIGINAL = "original_max_position_embeddings"
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 128}
SLIDING, FULL = "sliding_attention", "full_attention"

GEMMA = {**TINY, "rms_norm_eps": 0.01, "sliding_window": 45}
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
PHI_ROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1 + i / 8 for i in range(18)],
    "long_factor": [3 + i / 2 for i in range(18)],
}

GEMMA4 = {
    **GEMMA,
    "head_dim": 32,
    "global_head_dim": 64,
    "layer_types": [SLIDING, FULL],
    "final_logit_softcapping": 4.0,
    "hidden_size_per_layer_input": 0,
}
GEMMA4_SMALL = {
    **GEMMA4,
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, FULL] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 16,
    "vocab_size_per_layer_input": 256,
    "rope_parameters": {
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.5, "rope_theta": 100.0},
        SLIDING: {"rope_type": "default", "rope_theta": 500.0},
    },
}
GEMMA4_ROUTED = {
    **GEMMA4,
    "model_type": "gemma4_text",
    "head_dim": 256,
    "global_head_dim": 512,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 24,
}
MIXTRAL = {**TINY, "model_type": "mixtral", "num_local_experts": 4, "intermediate_size": 24}

FOUR_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}

TINY_MODELS = {
    "tiny_llama": {
        **TINY,
        "model_type": "llama",
        "head_dim": 128,
        "rope_parameters": {**LLAMA3, "rope_theta": 5000.0, ORIGINAL: 64},
    },
    "tiny_llama_biases": {
        **TINY,
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "rope_parameters": {"rope_type": "linear", "factor": 4.0},
    },
    # The window is wider than a chunk, and the last queries leave the first chunk out.
    "tiny_mistral": {**TINY, "model_type": "mistral", "sliding_window": 150},
    # The short prompt outgrows the window while decoding. The vocabulary is padded.
    "tiny_qwen2": {
        **TINY,
        "model_type": "qwen2",
        "vocab_size": 288,
        "use_sliding_window": True,
        "sliding_window": 27,
        "max_window_layers": 1,
    },
    "tiny_qwen3": {
        **TINY,
        "model_type": "qwen3",
        "head_dim": 128,
        "tie_word_embeddings": True,
        "use_sliding_window": True,
        "sliding_window": 45,
        "layer_types": [SLIDING, FULL],
        "rope_parameters": YARN,
    },
    # The multipliers differ from each other and from Llama's, and none is a power of two.
    "tiny_granite": {
        **TINY,
        "model_type": "granite",
        "attention_bias": True,
        "mlp_bias": True,
        "embedding_multiplier": 3,
        "attention_multiplier": 0.09,
        "residual_multiplier": 0.35,
        "logits_scaling": 1.3,
    },
    "tiny_gemma2": {
        **GEMMA,
        "model_type": "gemma2",
        "query_pre_attn_scalar": 64,
        "attn_logit_softcapping": 3.0,
        "final_logit_softcapping": 4.0,
    },
    "tiny_gemma3": {
        "model_type": "gemma3",
        "vision_config": {**TOWER, "image_size": 4, "patch_size": 2},
        "mm_tokens_per_image": 1,
        "text_config": {
            **GEMMA,
            "head_dim": 256,
            "layer_types": [SLIDING, FULL],
            "rope_parameters": {
                FULL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e5},
                SLIDING: {"rope_type": "default", "rope_theta": 500.0},
            },
        },
    },
    "tiny_gemma4": {
        "model_type": "gemma4",
        "vision_config": {**TOWER, "head_dim": 8, "num_key_value_heads": 1, "patch_size": 2}
        | {"position_embedding_size": 4},
        "text_config": GEMMA4_SMALL,
    },
    "tiny_gemma4_routed": GEMMA4_ROUTED,
    "tiny_gemma4_unified": {
        "model_type": "gemma4_unified",
        "text_config": {**GEMMA4, "attention_k_eq_v": True, "attention_bias": True},
    },
    "tiny_qwen3_moe": {
        **TINY,
        "model_type": "qwen3_moe",
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 24,
        "norm_topk_prob": True,
    },
    # For several GPUs. On 2 or 4, a key-value head's queries fall unevenly.
    "tiny_twelve_heads": {
        **TINY,
        "model_type": "llama",
        "num_attention_heads": 12,
        "hidden_size": 48,
        "num_key_value_heads": 3,
        "head_dim": 16,
        "attention_bias": True,
        "mlp_bias": True,
    },
    "tiny_mixtral_four_heads": {**MIXTRAL, **FOUR_HEADS, "intermediate_size": 40},
    "tiny_gemma4_four_heads": {
        **GEMMA4_ROUTED,
        **FOUR_HEADS,
        "global_head_dim": 32,
        "moe_intermediate_size": 32,
    },
    "tiny_mixtral": MIXTRAL,
    "tiny_mixtral_stacked": {**MIXTRAL, "sliding_window": 45},
    "tiny_qwen3_moe_mixed": {
        **TINY,
        "model_type": "qwen3_moe",
        "num_hidden_layers": 4,
        "head_dim": 16,
        "num_experts": 3,
        "num_experts_per_tok": 1,
        "moe_intermediate_size": 16,
        "decoder_sparse_step": 2,
        "mlp_only_layers": [3],
        "use_sliding_window": True,
        "sliding_window": 45,
    },
    "tiny_phi3": {
        **{key: value for key, value in TINY.items() if key != "head_dim"},
        "model_type": "phi3",
        "hidden_size": 96,
        "pad_token_id": None,
        "eos_token_id": 2,
        "sliding_window": 150,
        "max_position_embeddings": 4096,
        ORIGINAL: 314,
        "rope_parameters": PHI_ROPE,
    },
    "tiny_smollm3": {
        **TINY,
        "model_type": "smollm3",
        "pad_token_id": None,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "no_rope_layers": [0, 1],
    },
    "tiny_ministral3": {
        "model_type": "mistral3",
        "tie_word_embeddings": False,
        "vision_config": {**TOWER, "model_type": "pixtral", "patch_size": 2},
        "text_config": {
            **TINY,
            "model_type": "ministral3",
            "rope_parameters": {
                **YARN,
                ORIGINAL: 32,
                "factor": 16.0,
                "mscale": 1.0,
                "mscale_all_dim": 0.7,
                "llama_4_scaling_beta": 0.15,
            },
        },
    },
    # The long prompt and its continuation fill the context.
    "tiny_gpt2": {
        "model_type": "gpt2",
        "vocab_size": 256,
        "n_embd": 64,
        "n_inner": 56,
        "n_layer": 2,
        "n_head": 1,
        "n_positions": len(TINY_PROMPTS[-1]) + TINY_NEW_TOKENS,
        "bos_token_id": 1,
        "eos_token_id": 2,
    },
}

# The weights of a tiny model, under other settings; ... removes a key. The long prompt's
# continuation ends at 314.
FACTORS = {"short_factor": [1 + i / 8 for i in range(32)], "long_factor": [9.0] * 32}
VARIANTS = {
    "dynamic_rope": (
        "tiny_mistral",
        {
            "max_position_embeddings": 314,
            "rope_parameters": {"rope_type": "dynamic", "factor": 4.0},
        },
    ),
    "longrope": (
        "tiny_mistral",
        {"rope_parameters": {"rope_type": "longrope", ORIGINAL: 314, **FACTORS}},
    ),
    # Both prompts are longer than this, so transformers takes the long factors throughout.
    "phi3_long": ("tiny_phi3", {ORIGINAL: 16, "max_position_embeddings": 512}),
    # As published: the text's settings leave out what is at its default.
    "gemma3_older_keys": (
        "tiny_gemma3",
        {
            "text_config": {
                **{key: value for key, value in GEMMA.items() if key != "head_dim"},
                "sliding_window_pattern": 2,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0},
                "rope_local_base_freq": 300.0,
            }
        },
    ),
    "gemma3_both_keys": (
        "tiny_gemma3",
        {
            "text_config": {
                **TINY_MODELS["tiny_gemma3"]["text_config"],
                "rope_scaling": {"rope_type": "linear", "factor": 2.0},
            }
        },
    ),
    # As published, before transformers wrote per_layer_config.
    "gemma4_older_keys": ("tiny_gemma4_routed", {**GEMMA4_ROUTED, "per_layer_config": ...}),
    "gemma2_scaled": ("tiny_gemma2", {"query_pre_attn_scalar": 40}),
    "gpt2_scaled_by_depth": ("tiny_gpt2", {"scale_attn_by_inverse_layer_idx": True}),
}

# Each is a config.json, once the sizes are added.
SIZES = {"vocab_size": 8, "hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 3}
WIDE = {"num_attention_heads": 64, "head_dim": 64}
CONFIGS = [
    {"model_type": "llama", "num_attention_heads": 1, "head_dim": None, "sliding_window": 9},
    {"model_type": "llama", **WIDE, "rope_theta": 5e5, "rope_scaling": {**LLAMA3, ORIGINAL: 512}},
    {"model_type": "llama", **WIDE, "rope_scaling": LLAMA3, "max_position_embeddings": 4096},
    {"model_type": "llama", **WIDE, "rope_theta": 50, "rope_parameters": {"rope_theta": 7e4}},
    {"model_type": "llama", **WIDE, "rope_scaling": {}, "rope_parameters": YARN},
    {"model_type": "llama", **WIDE, "rope_scaling": {"type": "linear", "factor": 2.0}},
    {"model_type": "llama", **WIDE, "rope_scaling": YARN, ORIGINAL: 512},
    {"model_type": "mistral", **WIDE},
    {"model_type": "mistral", **WIDE, "sliding_window": None, "rope_theta": 1e6},
    {"model_type": "mistral", **WIDE, "sliding_window": 9, "layer_types": [FULL, SLIDING, FULL]},
    {"model_type": "ministral", **WIDE, "sliding_window": 9},
    {"model_type": "qwen2", **WIDE, "sliding_window": 9, "max_window_layers": 0},
    {"model_type": "qwen2", **WIDE, "use_sliding_window": True, "max_window_layers": 2},
    {"model_type": "qwen2", **WIDE, "use_sliding_window": True, "num_key_value_heads": None},
    {"model_type": "qwen3", "num_attention_heads": 32, "rope_scaling": None},
    {"model_type": "gemma2"},
    {"model_type": "smollm3", **WIDE, "pad_token_id": None, "no_rope_layer_interval": 2},
    {
        "model_type": "smollm3",
        **WIDE,
        "pad_token_id": None,
        "no_rope_layer_interval": 2,
        "use_sliding_window": True,
        "sliding_window": 9,
    },
    *(
        {"model_type": "qwen2", **WIDE, "rope_theta": 1e6, "rope_scaling": {"type": "yarn", **yarn}}
        for yarn in [
            {"factor": 4.0, ORIGINAL: 32768},
            {"factor": None, ORIGINAL: 4096},
            {"factor": 0.5},
            {"factor": 8.0, "truncate": False, "beta_fast": 16, "beta_slow": 2},
            {"factor": 8.0, "truncate": False, "beta_fast": 4, "beta_slow": 4},
            {"factor": 8.0, "attention_factor": 1.5, "mscale": 1.0, "mscale_all_dim": 0.7},
            {"factor": 8.0, "mscale": 1.0, "mscale_all_dim": 0.7},
            {"factor": 8.0, "mscale": 0.7, "mscale_all_dim": 0},
        ]
    ),
]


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
