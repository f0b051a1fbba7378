"""Calls cria's C API. ctypes lets other threads run during each call."""

import ctypes
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import POINTER, c_char_p, c_int, c_int32, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from cria.errors import error_from

FOLDER = Path(__file__).parent / "lib"
# The longest that a wait stays in C, where Ctrl-C cannot reach it.
WAIT_MILLISECONDS = 50

# A step of the model empties the CPU's caches, so a token costs by the code that reading it runs.
# This is json.loads, less its search for an encoding and for white space.
_decode_json = json.JSONDecoder().raw_decode
_EventCallback = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p)
_HANDLE, _TEXT, _EVENTS = c_void_p, c_char_p, [_EventCallback, c_void_p]

# The arguments of those that return a pointer, and take a last one for an error.
_FALLIBLE: dict[str, list[Any]] = {
    "engine_open_watched": [_TEXT, _TEXT, *_EVENTS],
    "estimate": [_TEXT, _TEXT],
    "engine_info": [_HANDLE],
    "engine_statistics": [_HANDLE],
    "engine_status": [_HANDLE],
    "engine_tokenizer": [_HANDLE],
    "render_chat": [_HANDLE, _TEXT],
    "generate_batch": [_HANDLE, POINTER(_TEXT), c_size_t, *_EVENTS],
    "explain": [_HANDLE, _TEXT, c_int],
    "submit": [_HANDLE, _TEXT],
    "submit_embedding": [_HANDLE, _TEXT],
    "stream_next": [_HANDLE],
    "stream_info": [_HANDLE],
    "stream_result": [_HANDLE],
    "wakeup_open": [],
    "wakeup_watch": [_HANDLE, _HANDLE, c_uint64],
    "wakeup_take": [_HANDLE],
    "tokenizer_open": [_TEXT, _TEXT],
    "tokenizer_info": [_HANDLE],
    "tokenizer_tokenize": [_HANDLE, _TEXT, c_size_t, c_int],
    "tokenizer_tokenize_plain": [_HANDLE, _TEXT, c_size_t],
    "tokenizer_detokenize": [_HANDLE, c_void_p, c_size_t, c_int],
    "tokenizer_token": [_HANDLE, c_int32],
    "tokenizer_render_chat": [_HANDLE, _TEXT],
    "hub_resolve": [_TEXT, _TEXT, *_EVENTS],
    "hub_preview_open": [_TEXT, _TEXT, *_EVENTS],
    "hub_cached_models": [],
}
# The result and the arguments of the others.
_PLAIN: dict[str, tuple[Any, list[Any]]] = {
    "version": (_TEXT, []),
    "free": (None, [c_void_p]),
    "stream_wait": (c_int, [_HANDLE, c_int]),
    "stream_cancel": (None, [_HANDLE]),
    "wakeup_descriptor": (c_int, [_HANDLE]),
    "hub_preview_path": (_TEXT, [_HANDLE]),
    "hub_preview_download_bytes": (c_uint64, [_HANDLE]),
    **{
        f"{kind}_close": (None, [_HANDLE])
        for kind in ["engine", "stream", "wakeup", "tokenizer", "hub_preview"]
    },
}


@cache
def function(name: str) -> Any:
    """cria_NAME. Each library is loaded when it is first needed."""
    library = "libcria_hub.so.0" if name.startswith("hub_") else "libcria.so.0"
    found = ctypes.CDLL(str(FOLDER / library))[f"cria_{name}"]
    if name in _FALLIBLE:
        found.restype, found.argtypes = c_void_p, [*_FALLIBLE[name], POINTER(c_void_p)]
    else:
        found.restype, found.argtypes = _PLAIN[name]
    return found


def take_bytes(text: int) -> bytes:
    copy = ctypes.string_at(text)
    function("free")(text)
    return copy


def call(name: str, *arguments: Any) -> int:
    """The pointer that it returns, or 0."""
    error = c_void_p()
    pointer = function(name)(*arguments, error)
    if error.value:
        raise error_from(json.loads(take_bytes(error.value))["error"])
    return pointer or 0


def ask(name: str, *arguments: Any) -> Any:
    """The JSON that it returns, or None."""
    text = call(name, *arguments)
    return _decode_json(take_bytes(text).decode())[0] if text else None


class Handle:
    """Closes with its last reference, and so never during a call that was given it."""

    def __init__(self, kind: str, pointer: int) -> None:
        self._as_parameter_ = c_void_p(pointer)
        self._close = function(f"{kind}_close")

    def __del__(self) -> None:
        self._close(self._as_parameter_)

    def __reduce__(self) -> Any:
        raise TypeError("this belongs to one process, and cannot be copied or pickled")


def watched(run: Callable[..., Any], on_event: Callable[[dict[str, Any]], bool | None]) -> Any:
    """Gives `run` the two arguments for a C function's events, and returns what it does.

    It runs on another thread, so that this one can take Ctrl-C. That, or an exception from
    `on_event`, cancels the call at its next event. So does `on_event` by returning False.
    """
    outcome: Future[Any] = Future()
    failures: list[BaseException] = []

    def forward(event: bytes, _: None) -> bool:
        try:
            return bool(failures) or on_event(json.loads(event)) is False
        except BaseException as failure:
            failures.append(failure)
            return True

    def work() -> None:
        try:
            outcome.set_result(run(_EventCallback(forward), None))
        except BaseException as failure:
            outcome.set_exception(failures[0] if failures else failure)

    worker = threading.Thread(target=work, name="cria", daemon=True)
    worker.start()
    try:
        result = outcome.result()
    except BaseException as failure:
        failures.append(failure)
        raise
    worker.join()  # until it ends, it shares the result, which may be a handle
    if failures:
        raise failures[0]
    return result
