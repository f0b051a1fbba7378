import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import c_char_p
from typing import Any, Self, TypeVar, Unpack, overload

from cria import hub
from cria._native import Handle, ask, call, watched
from cria._progress import Bar, log
from cria.errors import QueueFullError, error_from
from cria.info import Estimate, ModelInfo, Statistics, Status
from cria.options import (
    EmbeddingOptions,
    EngineOptions,
    Message,
    ModelPath,
    Prompt,
    Request,
    RequestOptions,
    as_plain,
    encode_path,
    request_json,
    to_json,
)
from cria.results import Delta, Embeddings, Explanation, RenderedChat, Result, build
from cria.stream import EmbeddingStream, Stream
from cria.tokenizer import Tokenizer

_Returned = TypeVar("_Returned")


def _draft_model(options: EngineOptions) -> ModelPath | None:
    draft = options.get("draft")
    return None if draft == "lookup" else draft or None


def _is_batch(prompt: object) -> bool:
    """A list of ids is one prompt. An array counts as the list that it holds."""
    items = as_plain(prompt)
    return isinstance(items, list) and not (items and isinstance(as_plain(items[0]), int))


def _log_notice(notice: str) -> None:
    """An ordinary start tells only of the device that it chose. The rest tell of a limit."""
    (log.info if notice.startswith("using ") else log.warning)(notice)


def _once_there_is_room(submit: Callable[[], _Returned]) -> _Returned:
    while True:
        try:
            return submit()
        except QueueFullError:
            time.sleep(0.02)


class Engine:
    """One loaded model. Any thread may call any method; concurrent requests are batched."""

    def __init__(
        self,
        model: ModelPath,
        *,
        revision: str | None = None,
        on_log: Callable[[str], None] | None = None,
        on_progress: Callable[[int, int], None] | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        """Loads a checkpoint folder, a GGUF file, or a Hub model such as "owner/name:Q4_K_M".

        The other keywords are those of `EngineOptions`. `revision` is a Hub model's branch, tag or
        commit. `on_log` gets notices, which otherwise go to the logger "cria". `on_progress` is
        told the bytes of weights loaded, and the total. Both are called on another thread.
        """
        path = encode_path(hub.resolve(model, revision=revision, on_log=on_log))
        if draft := _draft_model(options):
            options["draft"] = hub.resolve(draft, on_log=on_log)
        settings = to_json(options)

        def on_event(event: dict[str, Any]) -> None:
            if "log" in event:
                (on_log or _log_notice)(event["log"])
            elif on_progress:
                on_progress(event["loaded_bytes"], event["total_bytes"])

        self._handle: Handle | None = watched(
            lambda *sink: Handle("engine", call("engine_open_watched", path, settings, *sink)),
            on_event,
        )
        self.tokenizer = Tokenizer._of(self._use(call, "engine_tokenizer"))
        """It may outlive the engine."""

    def close(self) -> None:
        """Frees the model, and cancels what is still running.

        A call on another thread, such as a batch, keeps the model until it returns.
        """
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _use(self, how: Callable[..., _Returned], name: str, *arguments: Any) -> _Returned:
        """`call` or `ask`, on the engine. A traceback keeps its frames' variables, and a notebook
        its last traceback, so no frame may be left with the handle: `close` would free nothing."""
        if (handle := self._handle) is None:
            raise ValueError("the engine is closed")
        try:
            return how(name, handle._as_parameter_, *arguments)
        finally:
            del handle

    @overload
    def generate(  # type: ignore[overload-overlap]  # to mypy, a str is a sequence of prompts
        self,
        prompt: Prompt | None = None,
        *,
        on_delta: Callable[[Delta], bool | None] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Result: ...

    @overload
    def generate(
        self,
        prompt: Sequence[Prompt | Request],
        *,
        on_progress: Callable[[int, int], bool | None] | None = None,
        progress: bool = True,
        **options: Unpack[RequestOptions],
    ) -> list[Result]: ...

    def generate(
        self,
        prompt: Any = None,
        *,
        on_delta: Callable[[Delta], bool | None] | None = None,
        on_progress: Callable[[int, int], bool | None] | None = None,
        progress: bool = True,
        **options: Unpack[RequestOptions],
    ) -> Result | list[Result]:
        """Runs a request to its end, first waiting for room if the queue is full.

        `prompt` is text or token ids; leave it out for `messages`. The keywords are those of
        `RequestOptions`. `on_delta` gets each part, and cancels the request by returning False.

        A list of prompts or of requests runs as one batch, with the keywords as its defaults, and a
        progress bar at a terminal. If one is invalid, none starts. One that fails while running has
        its result's `error` set, and the others finish. `on_progress` is told how many are done,
        and the total, on another thread. It cancels the rest by returning False.
        """
        if _is_batch(prompt):
            if on_delta:
                raise TypeError("on_delta is for one request; submit each to stream several")
            return self._generate_all(as_plain(prompt), options, on_progress, progress)
        if on_progress:
            raise TypeError("on_progress is for a list of requests; one request takes on_delta")
        with _once_there_is_room(lambda: self.submit(prompt, **options)) as stream:
            if on_delta and any(on_delta(delta) is False for delta in stream):
                stream.cancel()
            return stream.result()

    def _generate_all(
        self,
        requests: Iterable[Any],
        defaults: RequestOptions,
        on_progress: Callable[[int, int], bool | None] | None,
        progress: bool,
    ) -> list[Result]:
        texts = [
            request_json({**defaults, **(one if isinstance(one, Mapping) else {"prompt": one})})
            for one in requests
        ]
        arguments = (c_char_p * len(texts))(*texts), len(texts)
        with Bar(" requests", progress) as bar:

            def on_event(event: dict[str, Any]) -> bool:
                bar.show("Generating", event["done"], event["total"])
                if on_progress and on_progress(event["done"], event["total"]) is False:
                    return False
                return self._handle is not None

            results = watched(
                lambda *sink: self._use(ask, "generate_batch", *arguments, *sink), on_event
            )
        return [build(Result, one) for one in results]

    def submit(self, prompt: Prompt | None = None, **options: Unpack[RequestOptions]) -> Stream:
        """Starts a request and returns at once. Raises if it is invalid or the queue is full."""
        pointer = self._use(call, "submit", request_json({"prompt": prompt, **options}))
        return Stream(Handle("stream", pointer), self)

    def embed(
        self, input: Prompt | Sequence[Prompt], **options: Unpack[EmbeddingOptions]
    ) -> Embeddings:
        """A vector for each text, from an embedding model."""
        return _once_there_is_room(lambda: self.submit_embedding(input, **options)).result()

    def submit_embedding(
        self, input: Prompt | Sequence[Prompt], **options: Unpack[EmbeddingOptions]
    ) -> EmbeddingStream:
        """Starts what `embed` does and returns at once. Raises if the queue is full."""
        pointer = self._use(call, "submit_embedding", to_json({"input": input, **options}))
        return EmbeddingStream(Handle("stream", pointer), self)

    def explain(
        self, prompt: Prompt | None = None, count: int = 20, **options: Unpack[RequestOptions]
    ) -> Explanation:
        """What the request's options do to its first token, with the `count` likeliest."""
        arguments = request_json({"prompt": prompt, **options}), min(count, 1 << 30)
        fields = watched(lambda *_: self._use(ask, "explain", *arguments), lambda _: None)
        return build(Explanation, fields)

    def tokenize(self, text: str) -> list[int]:
        """The ids that a prompt of this text would have, with special tokens such as BOS."""
        return self.tokenizer.tokenize(text)

    def tokenize_plain(self, text: str) -> list[int]:
        """For a document from elsewhere: no added token comes from it, or is put around it."""
        return self.tokenizer.tokenize_plain(text)

    def detokenize(self, tokens: Iterable[int]) -> str:
        """Their text, without special tokens. `tokenizer.detokenize` can keep those."""
        return self.tokenizer.detokenize(tokens)

    def render_chat(
        self, messages: Sequence[Message] | None = None, /, **options: Unpack[RequestOptions]
    ) -> RenderedChat:
        """The prompt of such a request, with its tools, less what `truncate_messages` drops."""
        request = request_json({"messages": messages, **options})
        return build(RenderedChat, self._use(ask, "render_chat", request))

    def info(self) -> ModelInfo:
        """The model, its memory and the settings in force."""
        return build(ModelInfo, self._use(ask, "engine_info"))

    def statistics(self) -> Statistics:
        """The load now, and running totals."""
        return Statistics(**self._use(ask, "engine_statistics"))

    def status(self) -> Status:
        """Whether the engine can serve requests. It gives the device no work."""
        fields = self._use(ask, "engine_status")
        error = fields.pop("error", None)
        return Status(**fields, error=error and error_from(error))


def estimate(
    model: ModelPath, *, revision: str | None = None, **options: Unpack[EngineOptions]
) -> Estimate:
    """Whether `Engine` would load this now. No weights are loaded, or downloaded."""
    previews = [hub.preview(model, revision=revision)]
    if draft := _draft_model(options):
        previews.append(hub.preview(draft))
        options["draft"] = previews[1].path
    fields = ask("estimate", encode_path(previews[0].path), to_json(options))
    own = {key: fields.pop(key) for key in Estimate.__dataclass_fields__ if key in fields}
    return Estimate(info=build(ModelInfo, fields), **own)
