"""Records in tests/data/chat what transformers makes of the snippets and templates there.

Run it with transformers and jinja2 installed, and with ../shared beside the repository or named as
the argument. Chats are kept as checksums, which are small and hold none of others' text; compare.py
shows a difference in full.
"""

import json
import sys
import zlib
from pathlib import Path

from conversations import reference, request
from tokenizers import Tokenizer, processors
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

ROOT = Path(__file__).resolve().parents[3]
DATA = ROOT / "tests/data/chat"
CHATS = 40
PUBLISHED = ["llama3", "llama3_1", "llama3_2", "qwen2_5", "qwen3"]
MARKERS = ["<s>", "</s>", "<|system|>", "<|user|>", "<|assistant|>", "[ASK]", "[/ASK]", "[CALL]"]
VARIABLES = {
    "s": "héllo",
    "n": [3, 1, 2],
    "d": {"b": 1, "a": "x"},
    "huge": 1e308,
    "people": [
        {"name": "Zoë", "age": 30, "pet": {"kind": "cat"}},
        {"name": "Al", "age": 41},
        {"name": "Bo", "age": 30},
    ],
}


def write_lines(name, records):
    lines = [json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in records]
    (DATA / name).write_text("\n".join(lines) + "\n")


def snippet_record(line):
    source = line.replace("⏎", "\n")
    try:
        [text], _ = render_jinja_template([[]], chat_template=source, **VARIABLES)
    except Exception:
        text = None
    return {"template": source, "text": text}


def make_tokenizer():
    """Bytes and markers. Like Llama's, it puts BOS before a prompt."""
    tokenizer = Tokenizer.from_file(str(ROOT / "tests/data/parity/tiny_llama/tokenizer.json"))
    tokenizer.add_special_tokens(MARKERS)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    tokenizer.save(str(DATA / "tokenizer.json"), pretty=False)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def checksum(rendering):
    """Adler-32 of the text, then the ids."""
    if rendering is None:
        return None
    ids = "".join(f" {token}" for token in rendering["tokens"])
    return zlib.adler32((rendering["text"] + ids).encode())


def main(shared=ROOT.parent / "shared"):
    snippets = (DATA / "snippets.txt").read_text().split("\n")[:-1]
    write_lines("snippets.jsonl", [VARIABLES, *map(snippet_record, snippets)])

    tokenizer = make_tokenizer()
    published = [Path(shared) / f"data/chat-templates/{name}.jinja" for name in PUBLISHED]
    records = []
    for chat in map(request, range(CHATS)):
        record = {"request": chat, "own": {}, "published": {}}
        for group, paths in [("own", sorted(DATA.glob("*.jinja"))), ("published", published)]:
            for path in paths:
                record[group][path.name] = checksum(reference(tokenizer, chat, path.read_text()))
        records.append(record)
    write_lines("chats.jsonl", records)


if __name__ == "__main__":
    main(*sys.argv[1:])
