import time
from collections.abc import Awaitable, Callable, Generator
from functools import cache
from typing import Any, Generic, Self, TypeVar

from cria._native import WAIT_MILLISECONDS, Handle, ask, call, function
from cria.results import Delta, Embeddings, Result, build

_Whole = TypeVar("_Whole")
_wait = function("stream_wait")


@cache
def _waiter() -> Callable[[Handle], Awaitable[None]]:
    from cria._wakeup import until_readable  # asyncio is slow to import

    return until_readable


class _Stream(Generic[_Whole]):
    def __init__(self, handle: Handle, engine: object) -> None:
        self._handle = handle
        self._engine = engine  # which would cancel the request if it were collected
        self._whole: _Whole | None = None

    def _build(self, fields: dict[str, Any]) -> _Whole:
        raise NotImplementedError

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Delta:
        try:
            while not _wait(self._handle, WAIT_MILLISECONDS):
                pass
            if (part := ask("stream_next", self._handle)) is not None:
                return build(Delta, part)
        except BaseException:  # Ctrl-C may come while a part is decoded, which loses that part
            self.cancel()
            raise
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delta:
        try:
            await _waiter()(self._handle)
        except BaseException:
            self.cancel()
            raise
        if (part := ask("stream_next", self._handle)) is None:
            raise StopAsyncIteration
        return build(Delta, part)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits at most so many seconds for the next part or the end; returns whether it came."""
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            while True:
                left = max(0, min(1000 * (end - time.monotonic()), WAIT_MILLISECONDS))
                if _wait(self._handle, int(left)):
                    return True
                if left < 1:
                    return False
        except BaseException:
            self.cancel()
            raise

    def result(self) -> _Whole:
        """Waits for the end and returns the whole, parts that were read included."""
        with self:
            while self.wait() and (part := call("stream_next", self._handle)):
                function("free")(part)
        if self._whole is None:
            self._whole = self._build(ask("stream_result", self._handle))
        return self._whole

    def __await__(self) -> Generator[Any, None, _Whole]:
        async def finish() -> _Whole:
            async for _ in self:
                pass
            return self.result()

        return finish().__await__()

    def cancel(self) -> None:
        """Returns at once. Any thread may call it."""
        function("stream_cancel")(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class Stream(_Stream[Result]):
    """The output of one request. Read its parts with `for` or `async for`, or `await` its result.

    It is cancelled when it is dropped, at the end of a `with`, and if Ctrl-C or its task's
    cancellation comes while it waits. One thread or task reads it at a time.
    """

    def _build(self, fields: dict[str, Any]) -> Result:
        return build(Result, fields)

    def seed(self) -> int:
        """The one in use, which is known from the start."""
        return int(ask("stream_info", self._handle)["seed"])

    def prompt(self) -> list[int]:
        """The tokens that the model is given."""
        return list(ask("stream_info", self._handle)["prompt"])

    def output_bytes(self) -> int:
        """About how much memory the output takes so far."""
        return int(ask("stream_info", self._handle)["output_bytes"])


class EmbeddingStream(_Stream[Embeddings]):
    """As a `Stream`, with a part for each input that is done, and the vectors as its result."""

    def _build(self, fields: dict[str, Any]) -> Embeddings:
        return Embeddings(**fields)
