"""Compares cria's rendering of random chats, text and ids, with transformers'.

    compare.py LIBCRIA CHECKPOINT_FOLDER COUNT [TEMPLATE...]

Each template takes the place of the checkpoint's own. It needs transformers and jinja2.
"""

import ctypes
import json
import sys
import tempfile
from pathlib import Path

from conversations import reference, request
from transformers import PreTrainedTokenizerFast


def open_library(path):
    library = ctypes.CDLL(path)
    pointer, text = ctypes.c_void_p, ctypes.c_char_p
    library.cria_engine_open.argtypes = [text, text, pointer]
    library.cria_render_chat.argtypes = [pointer, text, pointer]
    library.cria_engine_open.restype = library.cria_render_chat.restype = pointer
    library.cria_free.argtypes = library.cria_engine_close.argtypes = [pointer]
    return library


def render(library, engine, chat):
    error = ctypes.c_void_p()
    result = library.cria_render_chat(engine, json.dumps(chat).encode(), ctypes.byref(error))
    answer = json.loads(ctypes.string_at(result or error))
    library.cria_free(result or error)
    return answer


def count_differences(library, folder, tokenizer, template, count):
    engine = library.cria_engine_open(bytes(folder), b'{"device": "cpu", "threads": 1}', None)
    if not engine:
        sys.exit(f"cria cannot open {folder}")
    source = template.read_text() if template else None
    refused = as_text = different = 0
    for seed in range(count):
        expected = reference(tokenizer, request(seed), source)
        got = render(library, engine, request(seed))
        if expected is None and "error" in got:
            refused += 1
        elif (
            "tool_calls" not in (source or tokenizer.chat_template)
            and "<tool_call>" in got.get("text", "")
            and got != expected
        ):
            as_text += 1
        elif got != expected:
            different += 1
            if different == 1:
                print(f"  seed {seed}\n    expected {expected}\n    got      {got}")
    library.cria_engine_close(engine)
    same = count - refused - as_text - different
    print(f"{template or 'its own'}: {same} same, {refused} refused by both, ", end="")
    print(f"{as_text} with tools in cria's own syntax, {different} differ")
    return different


def main(library_path, checkpoint, count, *templates):
    library = open_library(library_path)
    # Not AutoTokenizer, whose classes replace parts of tokenizer.json, such as SmolLM2's Digits.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(checkpoint)
    different = 0
    for template in [Path(name) for name in templates] or [None]:
        with tempfile.TemporaryDirectory() as scratch:
            files = {path.name: path for path in Path(checkpoint).iterdir()}
            for name, path in (
                files | ({"chat_template.jinja": template} if template else {})
            ).items():
                (Path(scratch) / name).symlink_to(path.resolve())
            different += count_differences(library, Path(scratch), tokenizer, template, int(count))
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
