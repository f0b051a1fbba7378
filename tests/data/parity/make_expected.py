"""Records what transformers gives, in float32, for the parity tests.

Needs torch and transformers. Writes default_model.json, and a tiny random checkpoint with
tiny_llama.json, beside this file.
"""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

HERE = Path(__file__).parent
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Once upon a time,",
    "The capital of France is",
    'def fibonacci(n):\n    """Returns the n-th Fibonacci number."""\n',
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "Les 3 cafés de Zürich — 東京にもある — coûtent 12,50 € chacun 🙂, et",
    "The lighthouse keeper had kept the same routine for thirty-one years. At dusk he climbed the "
    "one hundred and twelve steps, trimmed the wick, polished the lens and wrote the weather in a "
    "book that nobody read. At midnight he made tea. At dawn he put out the light, slept until "
    "noon, and rowed to the village if the sea allowed it. The villagers thought him dull, and he "
    "thought them hurried, and so they got on very well. Then, one evening in November, a letter "
    "came from the harbour board. It said that the light was to be made automatic in the spring, "
    "that the board thanked him for his service, and that the cottage would be sold. He read it "
    "twice, folded it, and climbed the steps as usual. When he reached the top, he",
]


def record(model, prompt_ids, new_tokens):
    """Greedy decoding past EOS, with each step's runner-up so that a near tie can be told."""
    ids = torch.tensor([prompt_ids])
    logprobs = model(ids).logits[0].float().log_softmax(-1)
    case = {
        "prompt_ids": prompt_ids,
        "prompt_logprobs": [round(logprobs[i, t].item(), 5) for i, t in enumerate(prompt_ids[1:])],
        "tokens": [],
        "logprobs": [],
        "runners_up": [],
        "margins": [],
    }
    for _ in range(new_tokens):
        best = model(ids).logits[0, -1].log_softmax(-1).topk(2)
        case["tokens"].append(best.indices[0].item())
        case["logprobs"].append(round(best.values[0].item(), 5))
        case["runners_up"].append(best.indices[1].item())
        case["margins"].append(round((best.values[0] - best.values[1]).item(), 5))
        ids = torch.cat([ids, best.indices[:1, None]], dim=1)
    return case


def write(name, cases):
    lines = ",\n".join(
        json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases
    )
    version = transformers.__version__
    (HERE / name).write_text(f'{{"transformers":"{version}","cases":[\n{lines}\n]}}\n')


def record_default_model():
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=torch.float32)
    rounded = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=torch.bfloat16)
    cases = []
    for prompt in PROMPTS:
        case = {"prompt": prompt, **record(model, tokenizer(prompt).input_ids, 64)}
        in_bf16 = record(rounded, case["prompt_ids"], 0)["prompt_logprobs"]
        errors = torch.tensor(in_bf16) - torch.tensor(case["prompt_logprobs"])
        case["bf16_error"] = round(errors.abs().mean().item(), 5)
        cases.append({**case, "text": tokenizer.decode(case["tokens"], skip_special_tokens=True)})
    write("default_model.json", cases)


def record_tiny_llama():
    """What the default model lacks: heads of 128, Llama 3 RoPE, an untied head, f16, shards."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=40,
        intermediate_size=56,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=128,
        max_position_embeddings=512,
        initializer_range=0.2,
        rope_parameters={
            "rope_type": "llama3",
            "rope_theta": 5000.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    )
    model = transformers.LlamaForCausalLM(config)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.normal_(1, 0.2)
    folder = HERE / "tiny_llama"
    model.half().save_pretrained(folder, max_shard_size="120KB")

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = [PROMPTS[0], PROMPTS[-1][:200]]
    cases = [{"prompt": text, **record(model, tokenizer.encode(text).ids, 24)} for text in prompts]
    write("tiny_llama.json", cases)


if __name__ == "__main__":
    with torch.no_grad():
        record_tiny_llama()
        record_default_model()
