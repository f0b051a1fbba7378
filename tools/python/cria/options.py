"""The keywords that the engine takes. The library checks them, and has their defaults."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from cria import tools

ModelPath = str | os.PathLike[str]
Prompt = str | Sequence[int]
"""Text, or token ids."""
Message = Mapping[str, Any]
"""As in OpenAI's chat API, or from `Choice.message`."""


class EngineOptions(TypedDict, total=False):
    """The keywords of `Engine` and `estimate`. docs/api.md explains each, under "Options"."""

    device: str
    dtype: Literal["auto", "bf16", "f16"]
    quantize: Literal["int8", "int4"] | None
    activations: Literal["auto", "f32"]
    offload: bool
    memory_budget: int
    kv_dtype: Literal["auto", "int8"]
    kv_tokens: int
    cache_share: float
    prefix_cache: bool
    max_batch: int
    max_context: int
    max_step_tokens: int
    max_queue: int
    threads: int
    reproducible: bool
    draft: ModelPath | None
    draft_tokens: int
    chat_template: str | None


class RequestOptions(TypedDict, total=False):
    """The keywords of a request. docs/api.md explains each, under "Requests as JSON".

    One that is None is unset. `json_schema` also takes a type, and `tools` annotated functions.
    """

    # The input
    messages: Sequence[Message]
    chat_template_kwargs: Mapping[str, Any]
    continue_final_message: bool
    truncate_messages: bool
    add_special_tokens: bool | None
    truncate_prompt_tokens: int | None
    truncation_side: Literal["left", "right"]
    suffix: str | None
    # Choosing tokens
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    temperature_last: bool | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    penalty_window: int | None
    no_repeat_ngram_size: int | None
    logit_bias: Mapping[int, float]
    allowed_token_ids: Sequence[int]
    bad_words: Sequence[str]
    seed: int | None
    n: int
    num_beams: int
    length_penalty: float
    early_stopping: bool | Literal["never"]
    # Constraints and tools
    json_schema: Mapping[str, Any] | str | type | None
    regex: str | None
    grammar: str | None
    tools: Sequence[Mapping[str, Any] | Callable[..., Any]]
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any]
    parallel_tool_calls: bool
    max_reasoning_tokens: int | None
    # Ending
    max_tokens: int | None
    min_tokens: int | None
    stop: str | Sequence[str]
    stop_token_ids: Sequence[int]
    ignore_eos: bool
    # The output
    logprobs: int | None
    echo: bool
    continuations: Sequence[Prompt]
    include_stop_str_in_output: bool
    skip_special_tokens: bool
    drop_leading_space: bool | None
    report_progress: bool
    id: Any
    # Scheduling
    priority: int
    cache_prompt: bool
    cache_salt: str


class Request(RequestOptions, total=False):
    """One of a list of requests."""

    prompt: Prompt


class EmbeddingOptions(TypedDict, total=False):
    """The keywords of `Engine.embed`. docs/embeddings.md explains each."""

    prompt_name: str | None
    prompt: str | None
    dimensions: int | None
    normalize: bool | None
    truncate: bool
    cache_salt: str
    priority: int
    id: Any


class HubOptions(TypedDict, total=False):
    """The keywords of `hub.resolve` and `hub.preview`. docs/hub.md explains each."""

    revision: str | None
    weights: bool
    retries: int


def as_plain(value: Any) -> Any:
    """The outer level of `value` as the type that JSON has for it, if there is one."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and scalars
        return value.tolist()
    return value


def _as_json_value(value: Any) -> Any:
    if (plain := as_plain(value)) is value:
        raise TypeError(f"cria cannot take a value of type {type(value).__name__}")
    return plain


def to_json(keys: Mapping[str, Any]) -> bytes:
    return json.dumps(keys, default=_as_json_value, allow_nan=False, ensure_ascii=False).encode()


def request_json(request: Mapping[str, Any]) -> bytes:
    keys = dict(request)
    if not isinstance(keys.get("json_schema"), Mapping | str | bool | None):
        keys["json_schema"] = tools.schema_of(keys["json_schema"])
    if isinstance(as_plain(keys.get("tools")), list):
        keys["tools"] = [tools.tool_of(one) if callable(one) else one for one in keys["tools"]]
    if isinstance(keys.get("logit_bias"), Mapping):
        # JSON has no infinity, so a ban is false there.
        biases = keys["logit_bias"].items()
        keys["logit_bias"] = {
            str(as_plain(token)): bias != -math.inf and bias for token, bias in biases
        }
    return to_json(keys)


def encode_path(path: ModelPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a null byte")
    return encoded
