"""What the engine returns. Each class has the fields of the C++ struct of its name.

As in JSON, a request's `id` comes back with its output.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from cria.errors import Error, error_from

FinishReason = Literal["stop", "length", "cancelled", "invalid", "tool_calls"]
Filter = Literal["ban", "greedy", "top_k", "top_p", "min_p"]


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    """Logprobs are natural logarithms, of the model's distribution before any sampling option."""

    token: int
    logprob: float


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """A JSON object, as text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class _Output:
    text: str
    tokens: list[int]
    """With a final end-of-sequence token."""
    logprobs: list[float] = field(default_factory=list)
    """One for each token, if they were asked for."""
    top_logprobs: list[list[TokenLogprob]] = field(default_factory=list)
    score: float | None = None
    """From beam search; or the sum of a continuation's logprobs."""
    reasoning: str = ""
    """What a chat's model thought before its reply. It is never part of `text`."""
    reasoning_tokens: int = 0
    tool_calls: list[ToolCall] = field(default_factory=list)
    stop_string: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Choice(_Output):
    finish_reason: FinishReason

    def message(self) -> dict[str, Any]:
        """The reply as the next message of its chat."""
        calls = [asdict(call) for call in self.tool_calls]
        extras = {"reasoning": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {k: v for k, v in extras.items() if v}


@dataclass(frozen=True, slots=True)
class PromptProgress:
    done: int
    total: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Delta(_Output):
    """The next part of one choice. The parts of a choice join up to exactly that `Choice`."""

    index: int
    finish_reason: FinishReason | None
    """Set in the choice's last part."""
    prompt_progress: PromptProgress | None = None
    """Only with `report_progress`, in parts that have nothing else."""
    id: Any = None
    """The request's, if it has one."""


@dataclass(frozen=True, slots=True)
class Timings:
    """Each counts from when the engine took the request."""

    queue_seconds: float = 0
    first_token_seconds: float = 0
    total_seconds: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    choices: list[Choice] = field(default_factory=list)
    seed: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    prompt_logprobs: list[float | None] = field(default_factory=list)
    """With `echo`, one for each prompt token. Nothing predicts the first."""
    prompt_top_logprobs: list[list[TokenLogprob]] = field(default_factory=list)
    timings: Timings = Timings()
    dropped_messages: int = 0
    error: Error | None = None
    """Only for a request of a list that failed while running. It then has only its `id`."""
    id: Any = None
    """The request's, if it has one."""


@dataclass(frozen=True, slots=True)
class Embeddings:
    vectors: list[list[float]]
    """One for each input, in order."""
    truncated: list[int]
    """The indices of the inputs that were cut."""
    prompt_tokens: int
    cached_tokens: int
    id: Any = None
    """The request's, if it has one."""


@dataclass(frozen=True, slots=True)
class RenderedChat:
    text: str
    tokens: list[int]
    """Not always those of `text`: an added token that a user spells stays text here."""


@dataclass(frozen=True, slots=True)
class Candidate:
    token: int
    model_probability: float
    """Before any option."""
    probability: float
    """As the filters see it: after bias, penalties and temperature."""
    draw_probability: float
    cut_by: Filter | None


@dataclass(frozen=True, slots=True)
class Stage:
    filter: Filter
    setting: float
    tokens_cut: int
    mass_cut: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """What a request's options do to the distribution of its first token."""

    candidates: list[Candidate]
    stages: list[Stage]
    temperature: float
    tokens_kept: int
    chosen: int


_Kind = TypeVar("_Kind")


def build(kind: type[_Kind], fields: dict[str, Any]) -> _Kind:
    """From the object that the library's JSON has for it."""
    for name, convert in _converters(kind).items():  # type: ignore[arg-type]
        if fields.get(name) is not None:
            fields[name] = convert(fields[name])
    return kind(**fields)


@cache
def _converters(kind: type) -> dict[str, Callable[[Any], Any]]:
    """For the fields that JSON does not give as they are wanted."""
    found = {name: _converter(hint) for name, hint in get_type_hints(kind).items()}
    return {name: convert for name, convert in found.items() if convert is not None}


def _converter(hint: Any) -> Callable[[Any], Any] | None:
    if hint is Error:
        return error_from
    if get_origin(hint) is UnionType:
        return _converter(get_args(hint)[0])
    if get_origin(hint) is list and (convert := _converter(get_args(hint)[0])):
        return lambda items: [convert(item) for item in items]
    if hasattr(hint, "__dataclass_fields__"):
        return lambda fields: build(hint, fields)
    return None
