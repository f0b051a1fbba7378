"""Trains the tiny tokenizers in this folder and records what the reference libraries make of them.

Run it with the `tokenizers` and `sentencepiece` packages installed; the committed files come from
versions 0.23.3 and 0.2.3.
"""

import io
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import sentencepiece
from merge_patch import patched
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

Json = dict[str, Any]

HERE = Path(__file__).parent
ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
VOCABULARY_SIZE = 640

PROSE = [
    "The llama's cria walks up the hill, and the herd follows her to the water.",
    "In 2024 the herd had 1234567 steps to walk; they'll rest when the sun is low.",
    "SHE'S there, we'Re here, and I'd say it's the other hill that they've seen.",
    "def walk(herd):\n    for llama in herd:\n\t\tllama.step(3.14)  \r\n\n  return herd\n",
]
AWKWARD = [
    "",
    " ",
    "  the   herd  ",
    "aaaaaaa",
    "café cafe\u0301 a\u0307\u0323 \u212b \u1112\u1161\u11ab",
    "日本語。Ωμέγα ٣٤ ²½ Ⅷ 🦙🦙",
    "a\u00a0 \u3000b \u180e\u180e c\x85\x1c\x00",
]
MARKED = [
    "<s>the herd</s>",
    "<s><s <<s>> </s",
    "the \n<x> \u3000herd<x>  <x>",
    "<x>y <x>yz<x>",
    "a<x> _<x> <x>é <x>Ⓐ ²<x>. <x>",
    "cafe\u0301 café   the",
]
DELIMITED = ["the herd  walks ", " the hill"]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")

# Mostly syntax on which regex libraries, or their options, disagree.
PATTERN_TEXT = "aaab] It'S it'\u017f\u180e\x85\x0b\n漢字。é 12345٣²{,}\nend\n"
PATTERNS = [
    *(LLAMA3_PATTERN, r"\s", r"\S+", r"[^\s\p{L}]+", r"[\S\n]+", r"\p{Han}+", r"\p{^L}+", r"\d+"),
    *(r"[\u4e00-\u9fa5]", r"\x{e9}|\x61", r"\v", r"a{,2}", r"{,}", r"[]b]", r"^.", r".$", r"a*"),
    *(r"(?i)IT|B", r"(?i:it)'\p{Lu}", r"(?<=a)a(?!a)", r"\A.|.\Z", r"\p{N}{2,3}?"),
    *(r"\w+", r"\h+", r"\b.", r"[a[b]]+", r"[a-z&&[^a]]", r"[[:alpha:]]+", r"\d{1,2}+", r"(?m:.)"),
    *(r"(a)\1", r"i(?i)T|b", r"(?i:[\p{Lu}])", r"\p{Alnum}+", r"a\Kb"),
]


def byte_level(prefix_space: bool = False, regex: bool = False) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": regex}
    return {"type": "ByteLevel", **options}


def split(pattern: Json, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def digits(individual: bool) -> Json:
    return {"type": "Digits", "individual_digits": individual}


def steps(*pretokenizers: Json) -> Json:
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": pretokenizers}}


def added(*contents: str, **flags: bool) -> Json:
    """The stated ids are not the ones that the tokens get, as in some published files."""
    unset = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"added_tokens": [{"id": 7, "content": text, **unset, **flags} for text in contents]}


def template(*pieces: str) -> Json:
    single = [
        {"Sequence" if piece == "A" else "SpecialToken": {"id": piece, "type_id": 0}}
        for piece in pieces
    ]
    tokens = {
        "<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]},
        "end": {"id": "end", "ids": [1, 0], "tokens": ["</s>", "<s>"]},
    }
    return {"type": "TemplateProcessing", "single": single, "pair": [], "special_tokens": tokens}


def variants(base: Json) -> dict[str, tuple[Json, list[str]]]:
    """By name, a JSON merge patch for the trained tokenizer and the texts to try it on."""
    merges = base["model"]["merges"]
    nfc = {"normalizer": {"type": "NFC"}}
    # No merge uses these two bytes. Renaming them leaves the ids dense.
    ids = base["model"]["vocab"]
    holes = {"vocab": {"Q": None, "Z": None, "<q>": ids["Q"], "<z>": ids["Z"]}}
    # Once XY is merged, W's merge with it ranks later than the W X that was waiting.
    overtaken = {
        "vocab": {token: len(ids) + i for i, token in enumerate(["XY", "WX", "XYZ", "WXY"])},
        "merges": [["X", "Y"], ["W", "X"], ["XY", "Z"], ["W", "XY"]],
    }
    unknown = ["thQe QZQ herdZ", "Q"]
    llama3 = {
        **steps(split({"Regex": LLAMA3_PATTERN}), byte_level()),
        "model": {"ignore_merges": True},
        "post_processor": {"type": "Sequence", "processors": [byte_level(), template("<s>", "A")]},
    }
    qwen = {**steps(split({"Regex": QWEN_PATTERN}), byte_level()), **nfc}
    general = PROSE + AWKWARD + MARKED[:2]
    behaviors = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
    return {
        "Gpt2": ({"post_processor": byte_level()}, general),
        "SmolLm2": (steps(digits(True), byte_level(regex=True)), general),
        "Llama3": (llama3, general),
        "Qwen": (qwen, general),
        "DigitRunsAfterByteLevel": (steps(byte_level(), digits(False)), PROSE[1:2] + AWKWARD),
        "PrefixSpace": (steps(byte_level(prefix_space=True)), ["", *DELIMITED, *MARKED[:1]]),
        **{
            f"Split{behavior}{'Inverted' * invert}": (
                steps(split({"String": " "}, behavior, invert), byte_level()),
                DELIMITED,
            )
            for behavior in behaviors
            for invert in (False, True)
        },
        "SplitOnLiteralDot": (steps(split({"String": "."}), byte_level()), PROSE[3:]),
        "SplitOnEmptyMatches": (steps(split({"Regex": "h*"}), byte_level()), DELIMITED),
        "MergesAsStrings": (
            {"model": {"merges": ["#version: 0.2", *(" ".join(pair) for pair in merges[:40])]}},
            PROSE[:1],
        ),
        "RepeatedMerges": ({"model": {"merges": merges[:60] + merges[:3]}}, PROSE[:1]),
        "OvertakenMerge": ({"model": overtaken}, ["WXYZ", "WXY"]),
        "IgnoreMerges": ({"model": {"merges": [], "ignore_merges": True}}, PROSE[:1]),
        "DroppedCharacters": ({"model": holes}, unknown),
        "Unknown": ({"model": {**holes, "unk_token": "<q>"}}, unknown),
        "FusedUnknown": ({"model": {**holes, "unk_token": "<q>", "fuse_unk": True}}, unknown),
        "UnneededUnknown": ({"model": {"unk_token": "<none>"}}, unknown),
        "TemplateOnBothSides": ({"post_processor": template("<s>", "A", "end")}, ["", "the"]),
        "AddedLongest": (added("<x>", "<x>yz", "<x>y", "", "<x>", "he", "  ", "日本"), MARKED),
        "AddedSpecial": (added("<x>", special=True), MARKED),
        "AddedLstrip": (added("<x>", " ", lstrip=True), MARKED),
        "AddedRstrip": (added("<x>", "  ", rstrip=True), MARKED),
        "AddedSingleWord": (added("<x>", single_word=True), [*MARKED, "<x>y", "y<x>"]),
        "AddedBeforeNfc": ({**added("e\u0301 "), **nfc}, MARKED[-1:]),
        "AddedAfterNfc": ({**added("e\u0301 ", normalized=True), **nfc}, MARKED[-1:]),
        "Nfkc": (
            {"normalizer": {"type": "NFKC"}},
            [*AWKWARD, "\ufb01 \uff21\xa8\u0323 \uff76\uff9e \ufdfa \u3131\u314f \u1e9b\u0323"],
        ),
        "Punctuation": (steps({"type": "Punctuation"}, byte_level()), PROSE + AWKWARD[5:6]),
        "PunctuationContiguous": (
            steps({"type": "Punctuation", "behavior": "Contiguous"}, byte_level(prefix_space=True)),
            [*PROSE[3:], "a$+<=>^`|~b\xa9\u20acc\u2014\xbf_d"],
        ),
        "Nfc": (nfc, ["\uac00\u11a7\uac00\u11a8", "\u0301e\u0323\u0302\u0958\u1f82", "\u0344"]),
    }


def train_byte_level() -> Json:
    """Trained without splitting, so that merges cross word boundaries and a wrong split shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=ALPHABET,
        max_token_length=6,
        show_progress=False,
    )
    tokenizer.train_from_iterator(PROSE + AWKWARD + 3 * DELIMITED, trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trained: Json = json.loads(tokenizer.to_str())
    return trained


def train_sentencepiece(name: str, **options: Any) -> Any:
    model = io.BytesIO()
    defaults = {"model_type": "bpe", "remove_extra_whitespaces": False}
    if "normalization_rule_tsv" not in options:
        defaults["normalization_rule_name"] = "identity"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE),
        model_writer=model,
        minloglevel=2,
        **(defaults | options),
    )
    (HERE / name).write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def json_cases(file: Json, texts: list[str]) -> list[Json]:
    tokenizer = Tokenizer.from_str(json.dumps(file))
    cases = []
    for text in texts:
        ids = tokenizer.encode(text).ids
        bare = tokenizer.encode(text, add_special_tokens=False).ids
        cases.append(case(text, ids, bare, tokenizer.decode(ids)))
    return cases


def sentencepiece_cases(processor: Any, more: Sequence[str] = ()) -> list[Json]:
    cases = []
    for text in [*PROSE, *AWKWARD, *more]:
        bare = processor.encode(text)
        # cria treats the unknown piece as a special token, as transformers does. So a text that
        # opens with one starts at the next piece.
        shown = bare[1:] if bare[:1] == [processor.unk_id()] else bare
        decoded = processor.decode(shown).replace(" \u2047 ", "")
        cases.append(case(text, processor.encode(text, add_bos=True), bare, decoded))
    return cases


def case(text: str, ids: list[int], bare: list[int], decoded: str) -> Json:
    """Leaves out what repeats another field."""
    return {
        "text": text,
        "ids": ids,
        **({"bare_ids": bare} if bare != ids else {}),
        **({"decoded": decoded} if decoded != text else {}),
    }


def broken_utf8_cases(byte_ids: list[int], decode: Callable[[list[int]], str]) -> list[Json]:
    """`byte_ids` has the token of each byte."""
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xe2\xed\xf0\xf4\xf5"
    generator = random.Random(0)
    texts = [bytes([lead, second, 0x80, 0x80]) for lead in edges[7:] for second in edges[2:6]]
    texts += [bytes(generator.choices(edges, k=8)) for _ in range(12)] + [b"a\xf0\x9f\xa6"]
    sequences = [[byte_ids[byte] for byte in text] for text in texts]
    return [{"ids": ids, "decoded": decode(ids)} for ids in sequences]


def byte_level_ids(vocabulary: dict[str, int]) -> list[int]:
    spare = (character for character in ALPHABET if ord(character) > 255)
    return [vocabulary[chr(byte) if chr(byte) in ALPHABET else next(spare)] for byte in range(256)]


def pattern_case(pattern: str) -> Json:
    keep_matches = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    matches = [word for word, _ in keep_matches.pre_tokenize_str(PATTERN_TEXT)]
    return {"pattern": pattern, "text": PATTERN_TEXT, "matches": matches}


def write_lines(name: str, records: list[Json]) -> None:
    lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    (HERE / name).write_text("".join(lines))


def main() -> None:
    base = train_byte_level()
    write_lines("byte_level.json", [base])
    references = [
        {
            "name": name,
            "file": "byte_level.json",
            "patch": patch,
            "cases": json_cases(patched(base, patch), texts),
        }
        for name, (patch, texts) in variants(base).items()
    ]
    decode = Tokenizer.from_str(json.dumps(base)).decode
    cases = broken_utf8_cases(byte_level_ids(base["model"]["vocab"]), decode)
    references.append({"name": "BrokenUtf8", "file": "byte_level.json", "cases": cases})

    llama = train_sentencepiece("llama.model", vocab_size=400, byte_fallback=True)
    cases = sentencepiece_cases(llama)
    cases += broken_utf8_cases([llama[f"<0x{byte:02X}>"] for byte in range(256)], llama.decode)
    references.append({"name": "Llama2", "file": "llama.model", "cases": cases})
    plain = train_sentencepiece("plain.model", vocab_size=100, add_dummy_prefix=False)
    cases = sentencepiece_cases(plain)
    references.append({"name": "PlainSentencePiece", "file": "plain.model", "cases": cases})

    write_lines("references.jsonl", references)
    write_lines("patterns.jsonl", [pattern_case(pattern) for pattern in PATTERNS])


if __name__ == "__main__":
    main()
