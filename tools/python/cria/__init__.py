"""Generates text from LLaMA-style models, on an NVIDIA GPU or the CPU.

engine = cria.Engine("HuggingFaceTB/SmolLM2-135M-Instruct")
for delta in engine.submit(messages=[{"role": "user", "content": "Hi"}]):
    print(delta.text, end="")
"""

from cria import hub
from cria._native import function as _function
from cria.engine import Engine, estimate
from cria.errors import (
    CancelledError,
    ContextOverflow,
    DeviceError,
    DownloadError,
    Error,
    InvalidCheckpointError,
    InvalidOptionError,
    InvalidRequestError,
    NotFoundError,
    NumericalError,
    OutOfMemoryError,
    QueueFullError,
    UnsupportedError,
)
from cria.info import EmbeddingInfo, Estimate, ModelInfo, Statistics, Status
from cria.options import (
    EmbeddingOptions,
    EngineOptions,
    HubOptions,
    Message,
    Prompt,
    Request,
    RequestOptions,
)
from cria.results import (
    Candidate,
    Choice,
    Delta,
    Embeddings,
    Explanation,
    Filter,
    FinishReason,
    PromptProgress,
    RenderedChat,
    Result,
    Stage,
    Timings,
    TokenLogprob,
    ToolCall,
)
from cria.stream import EmbeddingStream, Stream
from cria.tokenizer import Tokenizer
from cria.tools import run_tool, schema_of, tool_of

__version__: str = _function("version")().decode()

__all__ = [
    "CancelledError",
    "Candidate",
    "Choice",
    "ContextOverflow",
    "Delta",
    "DeviceError",
    "DownloadError",
    "EmbeddingInfo",
    "EmbeddingOptions",
    "EmbeddingStream",
    "Embeddings",
    "Engine",
    "EngineOptions",
    "Error",
    "Estimate",
    "Explanation",
    "Filter",
    "FinishReason",
    "HubOptions",
    "InvalidCheckpointError",
    "InvalidOptionError",
    "InvalidRequestError",
    "Message",
    "ModelInfo",
    "NotFoundError",
    "NumericalError",
    "OutOfMemoryError",
    "Prompt",
    "PromptProgress",
    "QueueFullError",
    "RenderedChat",
    "Request",
    "RequestOptions",
    "Result",
    "Stage",
    "Statistics",
    "Status",
    "Stream",
    "Timings",
    "TokenLogprob",
    "Tokenizer",
    "ToolCall",
    "UnsupportedError",
    "estimate",
    "hub",
    "run_tool",
    "schema_of",
    "tool_of",
]
