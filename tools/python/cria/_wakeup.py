"""Wakes an event loop's tasks when their streams have something to read, with no thread."""

import asyncio
import itertools
from weakref import WeakKeyDictionary

from cria._native import Handle, ask, call, function


class _Wakeup:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.handle = Handle("wakeup", call("wakeup_open"))
        self.waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(function("wakeup_descriptor")(self.handle), self._wake)

    def _wake(self) -> None:
        for tag in ask("wakeup_take", self.handle):
            if (future := self.waiting.get(tag)) and not future.done():
                future.set_result(None)


_of_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Wakeup] = WeakKeyDictionary()
_tags = itertools.count()


async def until_readable(stream: Handle) -> None:
    """It yields to the loop even if the stream is readable, so that a backlog starves no task."""
    loop = asyncio.get_running_loop()
    if (wakeup := _of_loop.get(loop)) is None:
        wakeup = _of_loop[loop] = _Wakeup(loop)
    tag = next(_tags)
    wakeup.waiting[tag] = loop.create_future()
    try:
        call("wakeup_watch", wakeup.handle, stream, tag)
        await wakeup.waiting[tag]
    finally:
        del wakeup.waiting[tag]
