"""Records llama.cpp's ids for one text under each name of a pre-tokenizer that cria knows.

Run it after make_gguf_fixtures.py, with llama-cpp-python installed too; the committed file comes
from version 0.3.38.
"""

import tempfile
from pathlib import Path

import gguf
import llama_cpp
from make_fixtures import AWKWARD, HERE, PROSE, write_lines

NAMES = """
    llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 smaug-bpe dbrx qwen2 deepseek-r1-qwen
    megrez kormo stablelm2 hunyuan tekken pixtral gpt-2 phi-2 mellum a.x-4.0 gigachat trillion
    granite-docling exaone4 olmo mpt smollm refact starcoder command-r codeshell exaone minerva-7b
    gpt-4o llama4 kanana2 seed-coder bloom poro-chat gpt3-finnish viking deepseek-coder deepseek-llm
    default
"""
# It is in NFC, which llama.cpp does not apply.
TEXT = "".join([*PROSE[1:], AWKWARD[2], AWKWARD[5], " café unmerged."])


def encode(name: str, source: gguf.GGUFReader, path: Path) -> list[int]:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(name)
    writer.add_bos_token_id(0)
    for key in ("tokenizer.ggml.tokens", "tokenizer.ggml.token_type", "tokenizer.ggml.merges"):
        writer.add_array(key, source.fields[key].contents())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    parameters = llama_cpp.llama_model_default_params()
    parameters.vocab_only = True
    model = llama_cpp._internals.LlamaModel(path_model=str(path), params=parameters, verbose=False)
    return list(model.tokenize(TEXT.encode(), add_bos=True, special=True))


def main() -> None:
    source = gguf.GGUFReader(HERE / "gguf" / "gpt-2.gguf")
    names_by_ids: dict[tuple[int, ...], list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in NAMES.split():
            ids = encode(name, source, Path(folder, f"{name}.gguf"))
            names_by_ids.setdefault(tuple(ids), []).append(name)
    records = [{"names": names, "text": TEXT, "ids": ids} for ids, names in names_by_ids.items()]
    write_lines("named_splits.jsonl", records)


if __name__ == "__main__":
    main()
