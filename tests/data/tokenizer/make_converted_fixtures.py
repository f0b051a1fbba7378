"""Records what the reference libraries make of tokenizers that come from sentencepiece.

Run it after make_fixtures.py, with transformers installed too; the committed files come from
version 5.27.1.
"""

import json
import shutil
import tempfile
from pathlib import Path

import sentencepiece
from make_fixtures import (
    AWKWARD,
    HERE,
    MARKED,
    PROSE,
    Json,
    added,
    case,
    json_cases,
    sentencepiece_cases,
    split,
    steps,
    train_sentencepiece,
    write_lines,
)
from merge_patch import patched
from tokenizers import Tokenizer
from transformers import AutoTokenizer

MARK = "\u2581"
SPACED = ["the herd", " the  herd ", f"{MARK}the{MARK} a", "<s>the</s> herd <s>", "a <s> <unk>", ""]
TURNS = [
    "<s>[INST] the herd [/INST]walks</s> the",
    "the<t>herd <t> a<u>b",
    "the <x> a<y>herd [PAD]",
]


def metaspace(scheme: str, splits: bool = False) -> Json:
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": splits}


def replace(pattern: Json, content: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


def normalizers(*parts: Json) -> Json:
    return {"normalizer": {"type": "Sequence", "normalizers": parts}}


def decoders(*parts: Json) -> Json:
    return {"decoder": {"type": "Sequence", "decoders": parts}}


def open_folder(file: str, beside: dict[str, Json]):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / file, Path(folder, "tokenizer" + Path(file).suffix))
        for name, contents in beside.items():
            Path(folder, name).write_text(json.dumps(contents))
        return AutoTokenizer.from_pretrained(folder)


def config(**settings) -> dict[str, Json]:
    llama = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    return {"tokenizer_config.json": {**llama, **settings}}


def json_variants(base: Json) -> dict[str, tuple[Json, list[str]]]:
    """By name, a JSON merge patch for the converted tokenizer and the texts to try it on."""
    prepend = {"type": "Prepend", "prepend": MARK}
    older = {
        **normalizers(prepend, replace({"String": " "}, MARK)),
        "pre_tokenizer": None,
        "model": {"merges": [" ".join(pair) for pair in base["model"]["merges"]]},
    }
    general = PROSE + AWKWARD + SPACED
    unknown = ["a日本 Ω日b", "日Ω", "Ω日"]
    no_fallback = {"byte_fallback": False, "unk_token": "<unk>"}
    # 日 loses one of its bytes. Renaming it leaves the ids dense.
    vocabulary = {"<0xE6>": None, "<gone>": base["model"]["vocab"]["<0xE6>"]}
    unmark = replace({"String": MARK}, " ")
    strip = {"type": "Strip", "content": " ", "start": 2, "stop": 0}
    return {
        "Llama2Json": ({}, general),
        "Llama2OlderJson": (older, general),
        "AddedAfterPrepend": ({**older, **added("<x>", normalized=True)}, MARKED[2:5]),
        **{
            f"Metaspace{scheme.title()}{'Split' * splits}": (
                {
                    "pre_tokenizer": metaspace(scheme, splits),
                    "decoder": {**metaspace(scheme, splits), "decoders": None},
                },
                SPACED,
            )
            for scheme in ("always", "first", "never")
            for splits in (False, True)
        },
        "MetaspaceOlderSpelling": (
            {"pre_tokenizer": {"add_prefix_space": True, "prepend_scheme": None, "split": None}},
            SPACED,
        ),
        "MetaspaceAfterSplit": (
            steps(split({"String": "h"}, "Removed"), metaspace("first")),
            ["the herd", "herd the"],
        ),
        "ReplaceByPattern": (
            normalizers(replace({"Regex": " {2,}"}, " "), replace({"Regex": "h*"}, "e")),
            SPACED,
        ),
        "UnknownFused": ({"model": no_fallback}, unknown),
        "UnknownSingly": ({"model": {**no_fallback, "fuse_unk": False}}, unknown),
        "UnknownBesideBytes": ({"model": {"vocab": vocabulary, "unk_token": "<unk>"}}, unknown),
        "DecoderWithoutStrip": (decoders(unmark, {"type": "ByteFallback"}), SPACED + AWKWARD[5:]),
        "StripEachToken": (decoders(unmark, strip), SPACED),
    }


def folders() -> dict[str, tuple[str, dict[str, Json]]]:
    """By name, a tokenizer and the files beside it."""
    size = sentencepiece.SentencePieceProcessor(str(HERE / "turns.model")).vocab_size()
    listed = {
        str(size + 1): {"content": "<y>", "special": False, "normalized": False},
        str(size): {"content": "<x>", "special": True, "lstrip": True, "normalized": False},
    }
    turns = {"additional_special_tokens": ["<t>", "[INST]", "[/INST]"], "pad_token": "[PAD]"}
    older_files = {
        **config(legacy=True),
        "added_tokens.json": {"<y>": 401, "<x>": 400},
        "special_tokens_map.json": {"eos_token": {"content": "<x>"}, "pad_token": "</s>"},
    }
    mistral = {"config.json": {"model_type": "mistral"}}
    generic = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "he"}
    renamed = {"3": {"content": "<x>", "special": True, "normalized": False}}
    return {
        "ModelFolder": ("llama.model", config()),
        "ModelFolderLegacy": ("llama.model", config(legacy=True, add_eos_token=True)),
        "ModelFolderWithoutPrefix": ("llama.model", config(add_prefix_space=False)),
        "ModelFolderOfMistral": ("llama.model", {**config(), **mistral}),
        "ModelFolderOfNewerMistral": ("llama.model", {**config(legacy=False), **mistral}),
        "ModelFolderWithOlderFiles": ("llama.model", older_files),
        "ModelFolderWithListedTokens": (
            "turns.model",
            config(added_tokens_decoder=listed, **turns),
        ),
        "ModelFolderWithRenamedPiece": (
            "turns.model",
            {**config(added_tokens_decoder=renamed), **mistral},
        ),
        "JsonFolder": ("metaspace.json", config()),
        "JsonFolderWithListedTokens": (
            "byte_level.json",
            config(added_tokens_decoder=listed, **turns, **generic),
        ),
    }


def folder_cases(file: str, beside: dict[str, Json]) -> list[Json]:
    tokenizer = open_folder(file, beside)
    # At the very start of a text cria follows sentencepiece, which transformers does not always.
    texts = [text for text in SPACED + TURNS if not text.startswith((" ", MARK))]
    if file == "turns.model":
        # Likewise for a user-defined piece that is not an added token. And transformers gives the
        # old name of a renamed piece an id beyond the model's.
        texts = [text.replace("<u>", "").replace("[INST]", "") for text in texts]
    cases = []
    for text in texts:
        ids = tokenizer.encode(text)
        bare = tokenizer.encode(text, add_special_tokens=False)
        cases.append(case(text, ids, bare, tokenizer.decode(ids, skip_special_tokens=True)))
    return cases


def main() -> None:
    base = json.loads(open_folder("llama.model", config()).backend_tokenizer.to_str())
    write_lines("metaspace.json", [base])
    references = [
        {
            "name": name,
            "file": "metaspace.json",
            "patch": patch,
            "cases": json_cases(patched(base, patch), texts),
        }
        for name, (patch, texts) in json_variants(base).items()
    ]
    # A first token with two marks, which no text encodes to.
    doubled = {"model": {"vocab": {f"{MARK}a{MARK}": 400}}}
    doubled["decoder"] = {**metaspace("always"), "decoders": None}
    decoded = Tokenizer.from_str(json.dumps(patched(base, doubled))).decode([1, 400, 400])
    cases = [{"ids": [1, 400, 400], "decoded": decoded}]
    references.append(
        {"name": "MetaspaceOpening", "file": "metaspace.json", "patch": doubled, "cases": cases}
    )

    symbols = {"control_symbols": ["[INST]", "[/INST]"], "user_defined_symbols": ["<t>", "<u>"]}
    models = {
        "UserDefinedPieces": ("turns.model", {"vocab_size": 380, "byte_fallback": True}),
        "Unigram": (
            "unigram.model",
            {"vocab_size": 70, "model_type": "unigram", "remove_extra_whitespaces": True},
        ),
    }
    for name, (file, options) in models.items():
        cases = sentencepiece_cases(train_sentencepiece(file, **symbols, **options), TURNS[1:])
        references.append({"name": name, "file": file, "cases": cases})

    for name, (file, beside) in folders().items():
        cases = folder_cases(file, beside)
        references.append({"name": name, "file": file, "beside": beside, "cases": cases})
    write_lines("converted.jsonl", references)


if __name__ == "__main__":
    main()
