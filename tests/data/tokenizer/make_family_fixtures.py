"""Makes tiny tokenizers in the shapes of Gemma's, Phi's, SmolLM3's and Mistral's, converts them
with llama.cpp's converter, and records the ids that `tokenizers` gives for the checkpoints.

Usage: make_family_fixtures.py LLAMA_CPP_SOURCE. It needs what make_gguf_fixtures.py does, and
mistral-common; the committed files come from its version 1.13.1.
"""

import base64
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from make_fixtures import (
    AWKWARD,
    HERE,
    LLAMA3_PATTERN,
    PROSE,
    Json,
    byte_level,
    byte_level_ids,
    json_cases,
    split,
    steps,
    train_sentencepiece,
    write_lines,
)
from make_gguf_fixtures import TEKKEN_PATTERN, convert
from merge_patch import patched
from tokenizers import AddedToken, Tokenizer, processors
from transformers import GemmaTokenizer
from transformers.integrations.mistral.tokenizer import MistralConverter
from transformers.tokenization_utils_base import generate_merges

MARK = "\u2581"
RUNS = [character * count for character in ("\n", MARK) for count in (2, 3, 4)]
HTML = ["<blockquote>", "<b>", "</b>", "<s>", "</s>"]
GEMMA_TEXTS = [
    *PROSE[2:],
    *AWKWARD[:3],
    AWKWARD[5],
    "a" + "".join(f"{' ' * count}the{chr(10) * count}" for count in (2, 3, 5, 9)),
    f"a{MARK * 2} the {MARK}a {MARK * 3}",
    "<bos> the <b>herd</b> <s>a</s><eos>",
]


def added_to(tokenizer: Json, tokens: list[AddedToken]) -> Json:
    loaded = Tokenizer.from_str(json.dumps(tokenizer))
    loaded.add_tokens(tokens)
    result: Json = json.loads(loaded.to_str())
    return result


def special(*contents: str, **flags: bool) -> list[AddedToken]:
    return [AddedToken(content, special=True, normalized=False, **flags) for content in contents]


def as_gguf(
    name: str,
    architecture: str,
    tokenizer: Json,
    config: Json,
    texts: list[str],
    model: str | None = None,
    pre: str = "default",
) -> Json:
    listed = {str(token["id"]): patched(token, {"id": None}) for token in tokenizer["added_tokens"]}
    files: dict[str, bytes | Json] = {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {**config, "added_tokens_decoder": listed},
    }
    if model:
        files["tokenizer.model"] = (HERE / model).read_bytes()
    size = Tokenizer.from_str(json.dumps(tokenizer)).get_vocab_size()
    # No name gives the family away.
    file = convert(name.lower(), files, size, pre, architecture, model_name="model")
    return {"name": f"Gguf{name}", "file": file, "cases": json_cases(tokenizer, texts)}


def gemma_references() -> list[Json]:
    turns = ["<start_of_turn>", "<end_of_turn>"]
    markers = ["<|turn>", "<turn|>", "<|tool_call>", "<|tool_response>", '<|"|>']
    processor = train_sentencepiece(
        "gemma.model",
        vocab_size=380,
        byte_fallback=True,
        add_dummy_prefix=False,
        user_defined_symbols=[*turns, *markers, "\n", *RUNS, *HTML],
        **{f"{role}_id": i for i, role in enumerate(["pad", "eos", "bos", "unk"])},
        **{f"{role}_piece": f"<{role}>" for role in ["eos", "bos"]},
    )
    ids = {processor.id_to_piece(i): i for i in range(len(processor))}
    # As in Gemma's files, the longest run merges first.
    scores = {
        piece: len(piece) if piece in RUNS else processor.get_score(ids[piece]) for piece in ids
    }
    merges = generate_merges(ids, scores)
    stages: Any = GemmaTokenizer(vocab=ids, merges=merges, mask_token=None, add_bos_token=True)
    base = json.loads(stages.backend_tokenizer.to_str())
    config = {"tokenizer_class": "GemmaTokenizer", "mask_token": None, "add_bos_token": True}
    config |= {f"{role}_token": f"<{role}>" for role in ["pad", "eos", "bos", "unk"]}

    words = [AddedToken(word, normalized=False) for word in ["\n", *RUNS, *HTML]]
    gemma3 = added_to(base, special(*turns) + words)
    write_lines("gemma.json", [gemma3])
    texts = [*GEMMA_TEXTS, "<start_of_turn>user\n the<end_of_turn>\n\n"]
    architecture = "Gemma3ForCausalLM"
    return [
        {"name": "Gemma3", "file": "gemma.json", "cases": json_cases(gemma3, texts)},
        as_gguf("Gemma3", architecture, gemma3, config, texts, model="gemma.model"),
        as_gguf(
            "Gemma3Resaved", architecture, gemma3, config, texts, pre="granite-embed-multi-311m"
        ),
        as_gguf(
            "Gemma4",
            "Gemma4ForCausalLM",
            added_to(base, special(*markers)),
            {**config, "extra_special_tokens": markers},
            [*GEMMA_TEXTS, '<|turn>model\n<|tool_call> <|"|>a<|"|><turn|>\n'],
        ),
    ]


def phi3_reference() -> Json:
    marking = [
        {"type": "Prepend", "prepend": MARK},
        {"type": "Replace", "pattern": {"String": " "}, "content": MARK},
    ]
    older = {"pre_tokenizer": None, "normalizer": {"type": "Sequence", "normalizers": marking}}
    tokenizer = added_to(
        patched(json.loads((HERE / "metaspace.json").read_text()), older),
        special("<|endoftext|>") + special("<|user|>", "<|end|>", rstrip=True),
    )
    config = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "add_bos_token": True}
    texts = ["<|user|>\n the herd <|end|>\n<|endoftext|>\nthe<s> a"]
    return as_gguf("Phi3", "Phi3ForCausalLM", tokenizer, config, texts, model="llama.model")


def byte_level_references(base: Json) -> list[Json]:
    base = patched(base, steps(split({"Regex": LLAMA3_PATTERN}), byte_level()))
    config = {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|endoftext|>"}
    texts = ["a <|user|>\n the herd \n<|end|> a <|endoftext|> the"]
    both = special("<|endoftext|>", "<|user|>", "<|end|>", lstrip=True, rstrip=True)
    after = special("<|endoftext|>") + special("<|user|>", "<|end|>", rstrip=True)
    # No merge makes this word, so it shows whether merges are ignored.
    whole = {"vocab": {"Ġunmerged": len(base["model"]["vocab"])}, "ignore_merges": True}
    return [
        as_gguf("Phi4", "Phi3ForCausalLM", added_to(base, both), config, texts, pre="dbrx"),
        as_gguf("Phi4Mini", "Phi3ForCausalLM", added_to(base, after), config, texts, pre="gpt-4o"),
        as_gguf(
            "SmolLm3",
            "SmolLM3ForCausalLM",
            patched(base, {"model": whole}),
            {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"},
            ["the unmerged 12345"],
            pre="smaug-bpe",
        ),
    ]


def tekken_references(base: Json) -> list[Json]:
    ids = base["model"]["vocab"]
    letters = {id_: letter for letter, id_ in ids.items()}
    byte_of = {letters[id_]: byte for byte, id_ in enumerate(byte_level_ids(ids))}
    tokens = [bytes([byte]) for byte in range(256)]
    tokens += [bytes(map(byte_of.__getitem__, a + b)) for a, b in base["model"]["merges"][:120]]
    # No merge makes the first, and the second is past the model's size.
    tokens += [b" unmerged", b" beyond"]
    specials = 24
    file = {
        "config": {
            "pattern": TEKKEN_PATTERN,
            "default_vocab_size": specials + len(tokens) - 1,
            "default_num_special_tokens": specials,
        },
        "vocab": [{"token_bytes": base64.b64encode(token).decode()} for token in tokens],
    }
    write_lines("tekken.json", [file])
    names = ["<unk>", "<s>", "</s>", "[THINK]", "[INST]"]
    listed = {"special_tokens": [{"rank": i, "token_str": name} for i, name in enumerate(names)]}
    marked = "[INST] unmerged beyond[TOOL_CONTENT][THINK]<SPECIAL_5><SPECIAL_23></s>"
    references = []
    for name, patch, texts in [("Tekken", listed, PROSE + AWKWARD), ("FirstTekken", {}, [])]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tekken.json")
            path.write_text(json.dumps(patched(file, patch)))
            tokenizer = MistralConverter(str(path)).converted()
        # As mistral-common begins a prompt.
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
        cases = json_cases(json.loads(tokenizer.to_str()), [*texts, marked])
        references.append({"name": name, "file": "tekken.json", "patch": patch, "cases": cases})
    return references


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    base = json.loads((HERE / "byte_level.json").read_text())
    references = [*gemma_references(), phi3_reference(), *byte_level_references(base)]
    write_lines("families.jsonl", references + tekken_references(base))


if __name__ == "__main__":
    main()
