#!/usr/bin/env python3
"""Compares cria's ids and decoded text with a reference library's, for tokenizer folders.

The reference is `tokenizers` for a tokenizer.json and `sentencepiece` for a tokenizer.model. Only
transformers finds added tokens with the latter, so `sentencepiece` gets texts without them.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import corpus
import driver


class Reference(NamedTuple):
    name: str
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    added_tokens: list[str]
    tokens_to_avoid: tuple[str, ...] = ()


def open_library(folder: Path) -> Reference:
    if (folder / "tokenizer.json").exists():
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        return Reference("tokenizers", lambda t: tokenizer.encode(t).ids, tokenizer.decode, added)

    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(str(folder / "tokenizer.model"), add_bos=True)
    special = [i for i in range(len(model)) if model.is_control(i) or model.is_unknown(i)]
    names = tuple(model.id_to_piece(special))

    def decode(ids: list[int]) -> str:
        return str(model.decode([token for token in ids if token != model.unk_id()]))

    return Reference("sentencepiece", model.encode, decode, [], names)


def open_transformers(folder: Path) -> Reference:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    return Reference(
        f"transformers' {type(tokenizer).__name__}",
        lambda text: tokenizer.encode(text, verbose=False),
        lambda ids: tokenizer.decode(ids, skip_special_tokens=True),
        [token.content for token in tokenizer.added_tokens_decoder.values()],
    )


def main() -> int:
    parser = driver.make_parser(__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="texts; default: %(default)s")
    parser.add_argument("--transformers", action="store_true", help="compare with AutoTokenizer")
    parser.add_argument("--converted", type=Path, help="what cria reads instead, such as a GGUF")
    arguments = parser.parse_args()

    all_agree = True
    for folder in arguments.folders:
        reference = (open_transformers if arguments.transformers else open_library)(folder)
        texts = corpus.varied(arguments.count, sorted(reference.added_tokens))
        for name in reference.tokens_to_avoid:
            texts = [text.replace(name, " ".join(name)) for text in texts]
        differences = []
        model = arguments.converted or folder
        for text, ours in zip(texts, driver.encode(arguments.driver, model, texts), strict=True):
            ids = reference.encode(text)
            if ours != (theirs := (ids, reference.decode(ids))):
                differences.append((text, ours, theirs))
        print(f"{model}: {len(differences)} of {len(texts)} texts differ from {reference.name}")
        for text, ours, theirs in sorted(differences, key=lambda found: len(found[0]))[:3]:
            print(f"  {text!r:.200}\n    cria:      {ours!r:.200}\n    reference: {theirs!r:.200}")
        all_agree &= not differences
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
