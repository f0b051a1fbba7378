"""The models, prompts and configs that make_expected.py records."""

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
