"""Streams text through cria's C API: generate.py LIBCRIA_SO CHECKPOINT_FOLDER PROMPT"""

import ctypes
import json
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_void_p
from typing import Any

DeltaCallback = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p)


class Engine:
    def __init__(self, library: str, folder: str, **options: Any) -> None:
        # Returned strings are void pointers, because ctypes would copy a c_char_p and lose it.
        self.c = c = ctypes.CDLL(library)
        c.cria_engine_open.argtypes = [c_char_p, c_char_p, POINTER(c_void_p)]
        c.cria_generate.argtypes = [c_void_p, c_char_p, DeltaCallback, c_void_p, POINTER(c_void_p)]
        c.cria_engine_open.restype = c.cria_generate.restype = c_void_p
        c.cria_engine_close.argtypes = c.cria_free.argtypes = [c_void_p]
        c.cria_engine_close.restype = c.cria_free.restype = None
        self.handle = self._call(c.cria_engine_open, folder.encode(), json.dumps(options).encode())

    def close(self) -> None:
        self.c.cria_engine_close(self.handle)
        self.handle = 0

    def generate(self, on_text: Callable[[str], None], **request: Any) -> Any:
        failures: list[BaseException] = []

        def on_delta(delta: bytes, _: int) -> int:
            try:
                on_text(json.loads(delta)["text"])
            except BaseException as failure:  # ctypes would print it and carry on
                failures.append(failure)
            return len(failures)

        arguments = (self.handle, json.dumps(request).encode(), DeltaCallback(on_delta), None)
        result = self._take(self._call(self.c.cria_generate, *arguments))
        if failures:
            raise failures[0]
        return result

    def _call(self, function: Any, *arguments: Any) -> int:
        error = c_void_p()
        returned: int | None = function(*arguments, ctypes.byref(error))
        if returned is None:
            raise RuntimeError(self._take(error.value or 0)["error"]["message"])
        return returned

    def _take(self, text: int) -> Any:
        value = json.loads(ctypes.string_at(text))
        self.c.cria_free(text)
        return value


def main() -> None:
    library, folder, prompt = sys.argv[1:]
    engine = Engine(library, folder, max_batch=8)
    result = engine.generate(
        lambda text: print(text, end="", flush=True), prompt=prompt, max_tokens=32, temperature=0
    )
    print(f"\n({result['choices'][0]['finish_reason']})")
    engine.close()


if __name__ == "__main__":
    main()
