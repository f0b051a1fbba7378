"""The shapes of cria-bench --shape, for transformers, and a tiny one for trying the scripts."""

from typing import Any

import transformers

# Vocabulary, hidden size, MLP size, layers, heads, key-value heads, head size, tied embeddings.
SHAPES = {
    "tiny": (1000, 128, 128, 1, 4, 1, 64, True),
    "llama-3.2-1b": (128256, 2048, 8192, 16, 32, 8, 64, True),
    "llama-3.1-8b": (128256, 4096, 14336, 32, 32, 8, 128, False),
}


def llama_config(shape: str) -> Any:
    vocabulary, hidden, intermediate, layers, heads, kv_heads, head_dim, tied = SHAPES[shape]
    return transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        head_dim=head_dim,
        initializer_range=0.1 if shape == "tiny" else 0.02,
        max_position_embeddings=131072,
        rms_norm_eps=1e-5,
        tie_word_embeddings=tied,
        rope_parameters={
            "rope_type": "llama3",
            "rope_theta": 500000.0,
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    )
