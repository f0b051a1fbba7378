"""What the engine says of itself. Each class has the fields of the C++ struct of its name."""

from dataclasses import dataclass

from cria.errors import Error


@dataclass(frozen=True, slots=True)
class EmbeddingInfo:
    """What an embedding model does unless a request says otherwise."""

    dimensions: int
    pooling: str
    normalize: bool
    prompts: dict[str, str]
    default_prompt_name: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInfo:
    """The loaded model, and what the engine made of its options."""

    architecture: str
    parameters: int
    layers: int
    vocab_size: int
    eos_tokens: list[int]
    device: str
    device_name: str
    dtype: str
    max_context: int
    kv_tokens: int
    kv_dtype: str
    weight_bytes: int
    cache_bytes: int
    working_bytes: int
    cache_bytes_per_token: int
    offloaded_bytes: int
    bus_tokens_per_second: float
    sampling: dict[str, float]
    """The defaults that the checkpoint states."""
    has_max_tokens: bool
    """Whether it has a default for `max_tokens`."""
    file_format: str
    weight_formats: list[str]
    embedding: EmbeddingInfo | None = None
    """Set for an embedding model, which serves `Engine.embed` and does not generate."""
    has_reasoning: bool = False
    has_suffix: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """What an engine would come to, with the memory that is free now."""

    info: ModelInfo
    model_context: int
    fits: bool
    problem: str = ""
    """If it would not fit: the figures, and the options that would make it."""
    notices: list[str]


@dataclass(frozen=True, slots=True)
class Status:
    ok: bool
    unfinished_requests: int
    error: Error | None
    """What stopped the engine for good, such as a lost device."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    """The first three are the load now, and the others are totals."""

    running_sequences: int
    waiting_sequences: int
    kv_tokens_in_use: int
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    preemptions: int
    steps: int
    step_seconds: float
    decode_steps: int
    decode_tokens: int
    decode_seconds: float
    graph_launches: int
    bytes_to_host: int
    device_allocations: int
    drafted_tokens: int
    accepted_tokens: int
