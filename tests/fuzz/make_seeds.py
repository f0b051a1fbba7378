#!/usr/bin/env python3
"""Writes first inputs and a dictionary for a fuzz target: make_seeds.py NAME FOLDER DICTIONARY

They come from the tests' fixtures, cut down, since small inputs run faster and mutate to more
effect. Files in tests/fuzz/seeds/NAME/ are taken as they are.
"""

import json
import math
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
DATA = HERE.parent / "data"
sys.path += [str(DATA / "tokenizer"), str(HERE.parent / "engine/grammar")]

from cases import REGEXES, SCHEMAS, SQL  # noqa: E402
from merge_patch import patched  # noqa: E402


def compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def with_few_tokens(file: dict[str, Any]) -> dict[str, Any]:
    model = file["model"]
    merges = [merge for merge in model["merges"] if "#version" not in merge][:8]
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]
    wanted = {*"the <s>/", "<s>", "</s>", "<unk>", "<q>", "<0xC3>", "<0xA9>"}
    wanted |= {token for pair in pairs for token in (*pair, "".join(pair))}
    names = sorted(wanted & model["vocab"].keys(), key=model["vocab"].get)
    vocabulary = {name: index for index, name in enumerate(names)}
    return {**file, "model": {**model, "vocab": vocabulary, "merges": merges}}


def tokenizer_seeds() -> Iterator[bytes]:
    folder = DATA / "tokenizer"
    text = "<s>the  herd's <x> 12 é e\u0301 日<t></s>".encode()
    for name in ("references.jsonl", "converted.jsonl"):
        for reference in map(json.loads, (folder / name).read_text().splitlines()):
            file = (folder / reference["file"]).read_bytes()
            if reference["file"].endswith(".json"):
                whole = patched(json.loads(file), reference.get("patch", {}))
                file = compact(with_few_tokens(whole))
            config = reference.get("beside", {}).get("tokenizer_config.json")
            yield b"\0".join([text, compact(config) if config else b"", file])


def packed_seeds() -> Iterator[bytes]:
    """One module of 8 outputs and 64 inputs, in each layout."""
    grouped = {"qzeros": ("I32", [2, 1]), "scales": ("F16", [2, 8]), "bias": ("F16", [8])}
    scale = {"weight_scale": ("BF16", [8, 2])}
    for parts in (
        {"qweight": ("I32", [64, 1]), **grouped},
        {"qweight": ("I32", [8, 8]), "g_idx": ("I32", [64]), **grouped},
        {"weight_packed": ("I32", [8, 8]), "weight_zero_point": ("I32", [1, 2]), **scale},
        {"weight": ("I8", [8, 64]), "weight_zero_point": ("I8", [8, 2]), **scale},
        {"weight": ("F8_E4M3", [8, 64]), "weight_scale_inv": ("BF16", [3, 1])},
    ):
        entries, data = {}, b""
        for part, (dtype, shape) in parts.items():
            size = math.prod(shape) * {"I32": 4, "F16": 2, "BF16": 2}.get(dtype, 1)
            offsets = [len(data), len(data) + size]
            entries[f"m.{part}"] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
            data += (struct.pack("<2i", 1, 0) * size)[:size]
        yield bytes([8, 64, 1]) + b"\0".join([b"", compact(entries), data])


def safetensors_seeds() -> Iterator[bytes]:
    yield from packed_seeds()
    shard = min((DATA / "parity/tiny_llama").glob("*.safetensors")).read_bytes()
    real = json.loads(shard[8 : 8 + struct.unpack_from("<Q", shard)[0]])
    names = [name for name in real if name != "__metadata__"][:3]
    index = compact({"weight_map": dict.fromkeys(names, "shard")})
    for dtype, size in (("F32", 24), ("BF16", 12), ("F16", 12), ("I8", 6)):
        for rows, columns, shape in ((2, 3, [2, 3]), (0, 6, [6])):
            entries = {"__metadata__": real["__metadata__"]}
            for place, name in enumerate(names):
                offsets = [place * size, (place + 1) * size]
                entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
            header, data = compact(entries), shard[-size * len(names) :]
            for listing in (b"", index):
                yield bytes([rows, columns, 1]) + b"\0".join([listing, header, data])
    # One allocation is limited to 64 MB, so believing any of these is a crash.
    for claim in (len(header), 99_999_999, 100_000_001, 2**40, 2**63, 2**64 - 1):
        yield bytes([0, 6, 0, 0]) + struct.pack("<Q", claim) + header + data


def gguf_seeds() -> Iterator[bytes]:
    def string(text: bytes) -> bytes:
        return struct.pack("<Q", len(text)) + text

    def after(header: bytes, marker: bytes, distance: int, value: bytes) -> bytes:
        place = header.index(marker) + len(marker) + distance
        return header[:place] + value + header[place + len(value) :]

    tokens = string(b"tokenizer.ggml.tokens")
    few = tokens + struct.pack("<IIQ", 9, 8, 2) + string(b"a") + string(b"<|im_end|>")
    few += string(b"tokenizer.ggml.token_type") + struct.pack("<IIQii", 9, 5, 2, 1, 3)
    for path in sorted((DATA / "parity/gguf").glob("*.gguf")):
        header = path.read_bytes()[:10_000]
        if tokens not in header:
            continue
        rest = header[header.index(string(b"tokenizer.ggml.merges")) :]
        last_name = max(rest.rfind(b".weight"), rest.rfind(b".bias"), 100)
        header = header[: header.index(tokens)] + few + rest[: last_name + 48]
        yield header
    # A split file of two parts.
    parts = [path.read_bytes()[:6_000] for path in sorted(DATA.glob("parity/gguf/*-of-*"))[:2]]
    yield b"".join(after(part, b"split.count", 4, struct.pack("<H", 2)) for part in parts)
    # One allocation is limited to 64 MB, so believing any of these is a crash.
    for claim in (2**16, 2**27, 2**40, 2**64 - 1):
        for marker, distance in ((b"GGUF", 4), (b"GGUF", 12), (tokens, 8), (b"embd.weight", 12)):
            yield after(header, marker, distance, struct.pack("<Q", claim))
    yield from (path.read_bytes() for path in sorted((DATA / "tokenizer/gguf").glob("*.gguf")))


def jinja_seeds() -> Iterator[bytes]:
    folder = DATA / "chat"
    yield from (folder / "snippets.txt").read_bytes().replace("⏎".encode(), b"\r").split(b"\n")
    yield from (path.read_bytes() for path in sorted(folder.glob("*.jinja")))


def grammar_seeds() -> Iterator[bytes]:
    yield from (b"\0" + compact(schema) for schema in SCHEMAS.values())
    yield from (b"\1" + regex.encode() for regex in REGEXES)
    yield b"\2" + SQL.encode()
    yield b'\2root ::= ("(" root ")" | a{2,9} "!")*\na ::= [^()] | "\\x41" root?'


def config_seeds() -> Iterator[bytes]:
    folder = DATA / "parity"
    cases = json.loads((folder / "configs.json").read_text())["cases"]
    yield from (compact(case["config"]) for case in cases)
    yield from (path.read_bytes() for path in sorted(DATA.glob("packed/*/config.json")))
    generation = {"eos_token_id": [2, 3], "temperature": 0.7, "top_k": 20, "max_new_tokens": 9}
    for path in sorted(folder.glob("*/config.json")):
        config = json.loads(path.read_text())
        yield compact(config) + b"\0" + compact(generation)
        for key in (key for key, value in config.items() if type(value) is int):
            yield from (compact(config | {key: edge}) for edge in (0, -1, 2**31 - 1))


def reply_seeds() -> Iterator[bytes]:
    arguments = '{"n": 1, "s": ["é\\"}"]}'
    # In the order of the fuzzer's templates.
    calls = (
        f'<tool_call>\n{{"name": "f", "arguments": {arguments}}}\n</tool_call>',
        f'{{"name": "f", "parameters": {arguments}}}',
        f'[CALLS][{{"name": "f", "arguments": {arguments}, "id": "a"}}]',
        f"[CALL]f[ID]a1[ARGS]{arguments}",
        "</think><tool_call>\n<function=f>\n<parameter=s>\nTrue\n</parameter>\n</function>\n</tool_call>",
        '<|call>call:f{n:1,s:{a:[<|"|>}<|"|>,None]}}<call|>',
    )
    for template, call in enumerate(calls):
        for request in range(4):
            for reply in (f"{call}\n{call} a!!", f"<think>a</think>\n\n[1]{call}<|end|>"):
                yield bytes([4 * template + request]) + reply.encode()
    yield "\1<think></think>aé".encode()  # no gap where the masks would have put one


def request_seeds() -> Iterator[bytes]:
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"x": [1.5]}}}
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "é <s>"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "1"},
    ]
    for keys in (
        {"id": {"a": [1, None]}, "max_tokens": 2, "min_tokens": 1, "stop": ["a", "é"], "n": 2},
        {"temperature": 0.5, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "temperature_last": True},
        {"repetition_penalty": 1.2, "frequency_penalty": 1, "presence_penalty": -1, "seed": 7},
        {"penalty_window": 4, "no_repeat_ngram_size": 2, "logit_bias": {"5": -100, "6": 1e30}},
        {"prompt": [1, 70, 71], "logprobs": 3, "echo": True, "ignore_eos": True, "cache_salt": "a"},
        {"num_beams": 3, "n": 2, "length_penalty": 0.5, "early_stopping": "never"},
        {"json_schema": {"type": "array", "items": {"enum": [1, "a"]}}},
        {"regex": "[a-c]+"},
        {"grammar": 'root ::= "a" root?'},
        {"prompt": None, "messages": chat, "chat_template_kwargs": {"tools": [call]}},
        {"prompt": None, "messages": chat, "tools": [{"name": "f"}], "tool_choice": "required"},
        {"prompt": "long " * 600},
        {"prompt": [-1, 2**31], "top_p": "high", "unknown": 1},
    ):
        yield compact({"prompt": "Once upon", **keys})
    yield rb'{"prompt": "\ud83d\ude42\u0000\ud800", "id": 1e999}'
    yield b'{"prompt": "\xff", "prompt": "twice"}'
    # The answer holds the id at the same depth, so both are on either side of the limit.
    yield from (b'{"id":' + b"[" * depth + b"]" * depth + b"}" for depth in (63, 64, 4000))


def main() -> None:
    name, folder, dictionary = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    makers = {
        "config": config_seeds,
        "gguf": gguf_seeds,
        "grammar": grammar_seeds,
        "jinja": jinja_seeds,
        "reply": reply_seeds,
        "request": request_seeds,
        "safetensors": safetensors_seeds,
        "tokenizer": tokenizer_seeds,
    }
    seeds = list(makers[name]()) if name in makers else []
    seeds += [path.read_bytes() for path in sorted((HERE / "seeds" / name).glob("*"))]
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)

    words = {b"true", b"false", b"null", b"2147483647", b"18446744073709551615", b"1e99"}
    words |= {
        word for seed in seeds for word in re.findall(rb'"\w+":?|(?:\{% |\| |is )\w+|\.\w+\(', seed)
    }
    lines = ('"' + word.decode().replace('"', r"\"") + '"\n' for word in sorted(words))
    dictionary.write_text("".join(lines))


if __name__ == "__main__":
    main()
