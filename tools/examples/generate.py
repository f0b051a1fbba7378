"""Streams text through cria's C API: generate.py LIBCRIA_SO CHECKPOINT_FOLDER PROMPT"""

import ctypes
import json
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_void_p
from typing import Any


class Engine:
    def __init__(self, library: str, folder: str, **options: Any) -> None:
        # Returned strings are void pointers, because ctypes would copy a c_char_p and lose it.
        self.c = c = ctypes.CDLL(library)
        c.cria_engine_open.argtypes = [c_char_p, c_char_p, POINTER(c_void_p)]
        c.cria_submit.argtypes = [c_void_p, c_char_p, POINTER(c_void_p)]
        c.cria_stream_next.argtypes = [c_void_p, POINTER(c_void_p)]
        c.cria_engine_open.restype = c.cria_submit.restype = c.cria_stream_next.restype = c_void_p
        for release in [c.cria_engine_close, c.cria_stream_close, c.cria_free]:
            release.argtypes, release.restype = [c_void_p], None
        self.handle = self._call(c.cria_engine_open, folder.encode(), json.dumps(options).encode())

    def close(self) -> None:
        self.c.cria_engine_close(self.handle)
        self.handle = None

    def stream(self, **request: Any) -> Iterator[Any]:
        """Yields each part of the output. Leaving early, or Ctrl-C, cancels the request."""
        stream = self._call(self.c.cria_submit, self.handle, json.dumps(request).encode())
        try:
            while part := self._call(self.c.cria_stream_next, stream):
                yield self._take(part)
        finally:
            self.c.cria_stream_close(stream)

    def _call(self, function: Any, *arguments: Any) -> int | None:
        error = c_void_p()
        returned: int | None = function(*arguments, ctypes.byref(error))
        if error.value:
            raise RuntimeError(self._take(error.value)["error"]["message"])
        return returned

    def _take(self, text: int) -> Any:
        value = json.loads(ctypes.string_at(text))
        self.c.cria_free(text)
        return value


def main() -> None:
    library, folder, prompt = sys.argv[1:]
    engine = Engine(library, folder, max_batch=8)
    for part in engine.stream(prompt=prompt, max_tokens=32, temperature=0):
        print(part["text"], end="", flush=True)
    print()
    engine.close()


if __name__ == "__main__":
    main()
