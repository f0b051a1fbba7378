"""Records what sentence-transformers gives, in float32, for the embedding tests.

Needs torch and sentence-transformers 6.3 or newer. Writes beside this file: saved/, a tiny random
model as sentence-transformers saves it, and for each variant a file of its settings and vectors.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import sentence_transformers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer
from tokenizers import Tokenizer, processors

HERE = Path(__file__).parent
PARITY = HERE.parent / "parity"

# Each byte is a token. The third text ends with a page, and the last crosses a chunk of 128 keys.
STORY = (
    "The lighthouse keeper had kept the same routine for thirty-one years. At dusk he climbed the "
    "steps, trimmed the wick, polished the lens and wrote the weather in a book that nobody read."
)
TEXTS = ["a", " Les 3 cafés — 東京 \n", STORY[:31], STORY[:140]]
TOO_LONG = [STORY, "short"]
MAX_LENGTH = 176
PROMPTS = {"query": "Instruct: find it\nQuery: ", "document": "", "topic": "Topic: "}
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def old_files(mode: str, *, normalize: bool, include_prompt: bool = True) -> dict[str, Any]:
    """As releases 2 to 5 wrote them."""
    classes = ["Transformer", "Pooling", "Normalize"][: 3 if normalize else 2]
    switches = ["cls_token", "mean_tokens", "max_tokens", "mean_sqrt_len_tokens", "lasttoken"]
    return {
        "modules.json": [
            {
                "idx": i,
                "name": str(i),
                "path": f"{i}_{name}" if i else "",
                "type": f"sentence_transformers.models.{name}",
            }
            for i, name in enumerate(classes)
        ],
        "1_Pooling/config.json": {
            "word_embedding_dimension": 40,
            **{f"pooling_mode_{name}": name == mode for name in switches},
            "include_prompt": include_prompt,
        },
        "sentence_bert_config.json": {"max_seq_length": MAX_LENGTH - 6, "do_lower_case": False},
        "config_sentence_transformers.json": {"prompts": PROMPTS, "default_prompt_name": None},
    }


def tokenizer_config(**more: Any) -> dict[str, Any]:
    # Batches need a token to pad with. This one is the byte 0.
    return {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "Ā", **more}


def chat_files(**more: Any) -> dict[str, Any]:
    output = {"method": "forward", "method_output_name": "last_hidden_state"}
    return {
        "chat_template.jinja": TEMPLATE,
        "sentence_bert_config.json": {
            "transformer_task": "feature-extraction",
            "modality_config": {"text": output, "message": {**output, "format": "flat"}},
            "module_output_name": "token_embeddings",
            **more,
        },
    }


# The folder of each one's weights, and the files to write over it.
VARIANTS: dict[str, tuple[Path, dict[str, Any]]] = {
    "last": (HERE / "saved", {}),
    "mean_without_prompt": (
        HERE / "saved",
        old_files("mean_tokens", normalize=False, include_prompt=False)
        | {
            "config_sentence_transformers.json": {
                "prompts": PROMPTS,
                "default_prompt_name": "topic",
                "truncate_dim": 24,
            }
        },
    ),
    "mean_cut_on_left": (
        HERE / "saved",
        {
            "1_Pooling/config.json": {"embedding_dimension": 40, "pooling_mode": "mean"},
            "tokenizer_config.json": tokenizer_config(truncation_side="left", model_max_length=170),
        },
    ),
    "chat": (HERE / "saved", chat_files(max_seq_length=220)),
    "chat_with_reply": (
        HERE / "saved",
        chat_files(
            max_seq_length=220, processing_kwargs={"chat_template": {"add_generation_prompt": True}}
        ),
    ),
    # These two are also run from the parity tests' GGUF files.
    "qwen3": (
        PARITY / "tiny_qwen3",
        old_files("lasttoken", normalize=True) | {"tokenizer_config.json": tokenizer_config()},
    ),
    "gpt2": (
        PARITY / "tiny_gpt2",
        old_files("mean_tokens", normalize=True) | {"tokenizer_config.json": tokenizer_config()},
    ),
}
REQUESTS: list[dict[str, Any]] = [
    {"input": TEXTS},
    {"input": TEXTS[2:], "prompt_name": "query"},
    {"input": TEXTS[:2], "prompt": "Sixteen bytes: ", "dimensions": 13, "normalize": True},
    {"input": TOO_LONG, "prompt_name": "query", "truncate": True},
]


def save_model() -> None:
    """Its head is not tied, so what is saved has neither a head nor the prefix `model.`."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(PARITY / "tiny_mistral", vocab_size=258)
    model = transformers.AutoModel.from_config(config, dtype=torch.float32)
    # Left at 1, gains could be dropped unnoticed.
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.normal_(1, 0.2)

    tokenizer = Tokenizer.from_file(str(PARITY / "tiny_mistral/tokenizer.json"))
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 256), ("</s>", 257)]
    )
    with tempfile.TemporaryDirectory() as scratch:
        model.half().save_pretrained(scratch)
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="</s>"
        ).save_pretrained(scratch)
        modules = [
            Transformer(scratch, max_seq_length=MAX_LENGTH),
            Pooling(config.hidden_size, "lasttoken"),
            Normalize(),
        ]
        whole = SentenceTransformer(modules=modules, prompts=PROMPTS, device="cpu")
        whole.encode(TEXTS)  # which leaves its padding and truncation in the tokenizer
        shutil.rmtree(HERE / "saved", ignore_errors=True)
        whole.save(str(HERE / "saved"), create_model_card=False)


def record(model: SentenceTransformer, request: dict[str, Any]) -> dict[str, Any]:
    # One at a time, since padding moves the positions of some families.
    vectors = model.encode(
        request["input"],
        batch_size=1,
        prompt_name=request.get("prompt_name"),
        prompt=request.get("prompt"),
        truncate_dim=request.get("dimensions"),
        normalize_embeddings=request.get("normalize", False),
    )
    return {"request": request, "vectors": [[round(x, 5) for x in v] for v in vectors.tolist()]}


def record_variant(name: str) -> None:
    weights, changes = VARIANTS[name]
    files = {
        file: contents if isinstance(contents, str) else json.dumps(contents)
        for file, contents in changes.items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(weights, Path(scratch, name))
        for file, text in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
        model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": "float32"})
        expected = {
            "sentence_transformers": sentence_transformers.__version__,
            "weights": str(weights.relative_to(HERE.parent)),
            "files": files,
            "cases": [record(model, request) for request in REQUESTS],
        }
    text = json.dumps(expected, ensure_ascii=False, separators=(",", ":"))
    (HERE / f"{name}.json").write_text(text.replace('{"request"', '\n{"request"') + "\n")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    save_model()
    for variant in VARIANTS:
        record_variant(variant)
