"""Records what the reference libraries make of tokenizers that come from sentencepiece.

Run it after make_fixtures.py, with transformers installed too; the committed files come from
version 5.27.1.
"""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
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
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer
from transformers import AutoTokenizer

MARK = "\u2581"
SPACED = ["the herd", " the  herd ", f"{MARK}the{MARK} a", "<s>the</s> herd <s>", "a <s> <unk>", ""]
TURNS = [
    "<s>[INST] the herd [/INST]walks</s> the",
    "the<t>herd <t> a<u>b",
    "the <x> a<y>herd [PAD]",
]
# A normalizer's rules: a longer one within a shorter, a deletion, and some that give spaces.
RULES = {
    "S": "s",
    "SH": "the",
    "SHE'": "h",
    "e\u0301": "é",
    "\t": " ",
    "\x85": "",
    "½": " 1  2 ",
    "<": "t",
}
RULED = ["SHE SH S\tSHE'S", "\x85", " \x85 \t a\t\t½½ \x85 b\t", "½", f"a {MARK} ", "<u>< <t>  <u"]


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
    return transformers_cases(tokenizer, texts)


def transformers_cases(tokenizer, texts: list[str]) -> list[Json]:
    cases = []
    for text in texts:
        ids = tokenizer.encode(text)
        bare = tokenizer.encode(text, add_special_tokens=False)
        cases.append(case(text, ids, bare, tokenizer.decode(ids, skip_special_tokens=True)))
    return cases


def vocab_and_merges_references() -> Iterator[Json]:
    """The model of byte_level.json, saved as the older tokenizers of GPT-2 and Qwen save one."""
    base = json.loads((HERE / "byte_level.json").read_text())
    patch = {"model": {"vocab": {"<s>": None, "<|endoftext|>": base["model"]["vocab"]["<s>"]}}}
    model = patched(base, patch)["model"]
    switches = dict.fromkeys(["add_prefix_space", "add_bos_token", "add_eos_token"], True)
    older_files = {
        "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", **switches},
        "added_tokens.json": {"<x>": len(model["vocab"])},
        "special_tokens_map.json": {"eos_token": "</s>"},
    }
    variants = {
        "VocabOfGpt2": {"config.json": {"model_type": "gpt2"}},
        "VocabOfGpt2WithSettings": older_files,
        "VocabOfQwen": {"config.json": {"model_type": "qwen3"}},
        "VocabOfQwenClass": {"tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer"}},
    }
    for name, beside in variants.items():
        with tempfile.TemporaryDirectory() as folder:
            merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
            Path(folder, "merges.txt").write_text("#version: 0.2\n" + merges)
            for file, contents in {"vocab.json": model["vocab"], **beside}.items():
                Path(folder, file).write_text(json.dumps(contents))
            tokenizer = AutoTokenizer.from_pretrained(folder)
        texts = [*PROSE[1:], AWKWARD[4], "the<|endoftext|>herd</s> <x>a"]
        yield {
            "name": name,
            "file": "byte_level.json",
            "patch": patch,
            "as_vocab_and_merges": True,
            "beside": beside,
            "cases": transformers_cases(tokenizer, texts),
        }


def ruled_reference(name: str, file: str, unused: tuple[str, ...], **options) -> Json:
    """A model with RULES, in which the pieces `unused` are marked so after training."""
    lines = (
        "\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule) for rule in RULES.items()
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("rules.tsv").write_text("\n".join(lines))
        train_sentencepiece(file, normalization_rule_tsv="rules.tsv", **options)
    model = ModelProto.FromString((HERE / file).read_bytes())
    by_text = {piece.piece: piece for piece in model.pieces}
    for text in unused:
        by_text[text].type = ModelProto.SentencePiece.UNUSED
    (HERE / file).write_bytes(model.SerializeToString())
    processor = sentencepiece.SentencePieceProcessor(str(HERE / file))
    return {"name": name, "file": file, "cases": sentencepiece_cases(processor, RULED)}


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
        "Words": ("word.model", {"vocab_size": 20, "model_type": "word"}),
        "WordsAndBytes": (
            "word_bytes.model",
            {"vocab_size": 280, "model_type": "word", "byte_fallback": True},
        ),
    }
    for name, (file, options) in models.items():
        cases = sentencepiece_cases(train_sentencepiece(file, **symbols, **options), TURNS[1:])
        references.append({"name": name, "file": file, "cases": cases})

    references += [
        ruled_reference(
            "UnigramWithRules",
            "ruled_unigram.model",
            (f"{MARK}herd",),
            model_type="unigram",
            vocab_size=320,
            byte_fallback=True,
            **symbols,
        ),
        ruled_reference(
            "BpeWithRulesAndUnusedPieces",
            "ruled_bpe.model",
            ("he", "her", f"{MARK}the", f"{MARK}her", "ll", "w"),
            vocab_size=100,
            remove_extra_whitespaces=True,
            **symbols,
        ),
        ruled_reference(
            "Characters", "char.model", ("w",), model_type="char", vocab_size=30, **symbols
        ),
    ]

    for name, (file, beside) in folders().items():
        cases = folder_cases(file, beside)
        references.append({"name": name, "file": file, "beside": beside, "cases": cases})
    references += vocab_and_merges_references()
    write_lines("converted.jsonl", references)


if __name__ == "__main__":
    main()
