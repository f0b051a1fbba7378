#!/usr/bin/env python3
"""Writes first inputs and a dictionary for a fuzz target: make_seeds.py NAME FOLDER DICTIONARY

They come from the tests' fixtures, cut down, since small inputs run faster and mutate to more
effect. Files in tests/fuzz/seeds/NAME/ are taken as they are.
"""

import json
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
DATA = HERE.parent / "data"
sys.path += [str(DATA / "tokenizer"), str(HERE.parent / "grammar")]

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


def safetensors_seeds() -> Iterator[bytes]:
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
    # With the limit that run.sh sets on one allocation, believing any of these is a crash.
    for claim in (len(header), 99_999_999, 100_000_001, 2**40, 2**63, 2**64 - 1):
        yield bytes([0, 6, 0, 0]) + struct.pack("<Q", claim) + header + data


def jinja_seeds() -> Iterator[bytes]:
    folder = DATA / "chat"
    yield from (folder / "snippets.txt").read_bytes().replace("⏎".encode(), b"\r").split(b"\n")
    yield from (path.read_bytes() for path in sorted(folder.glob("*.jinja")))


def grammar_seeds() -> Iterator[bytes]:
    yield from (b"\0" + compact(schema) for schema in SCHEMAS.values())
    yield from (b"\1" + regex.encode() for regex in REGEXES)
    yield b"\2" + SQL.encode()
    yield b'\2root ::= ("(" root ")" | a{2,9} "!")*\na ::= [^()] | "\\x41" root?'


def main() -> None:
    name, folder, dictionary = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    makers = {
        "grammar": grammar_seeds,
        "jinja": jinja_seeds,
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
