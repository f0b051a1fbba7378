"""Records transformers' beam search, in float32, for the tests. Needs torch and transformers.

A case's `margin` is its closest call: the least lead, in any step, of the last beam kept over the
first one dropped. Name some of the models to write only theirs.
"""

import sys

import torch
import transformers
from make_expected import HERE, write

# Each is a request to cria, less its prompt. A bias on the end token makes beams finish early.
EARLY = {"num_beams": 4, "n": 4, "eos_bias": True}
SEARCHES = [
    {"num_beams": 2},
    {"num_beams": 5, "n": 3},
    {"num_beams": 3, "n": 2, "no_repeat_ngram_size": 2, "repetition_penalty": 1.3},
    EARLY,
    {**EARLY, "length_penalty": 0.0},
    {**EARLY, "length_penalty": 2.0},
    {**EARLY, "length_penalty": -1.0},
    {**EARLY, "early_stopping": True},
    {**EARLY, "early_stopping": "never"},
    {**EARLY, "early_stopping": "never", "length_penalty": 0.5},
    {**EARLY, "min_tokens": 6},
]
# The source, prompts, most new tokens, and the bias on the end token.
MODELS = {
    "tiny_llama": (HERE / "tiny_llama", ["Once upon a time,", "Sixteen bytes..."], 20, 3.5),
    "tiny_twelve_heads": (HERE / "tiny_twelve_heads", ["No"], 8, 3.5),
    "tiny_gpt2": (HERE / "tiny_gpt2", ["Hi"], 20, 3.5),
    "gpt2": (
        "openai-community/gpt2",
        ["I enjoy walking with my cute dog", "Thank you for reading."],
        24,
        5.0,
    ),
}


def search(model, prompt_ids, request):
    """The sequences, cut after their end tokens, their scores, and the margin."""
    eos = model.generation_config.eos_token_id
    same_names = ["length_penalty", "early_stopping", "no_repeat_ngram_size", "repetition_penalty"]
    margins = []

    def note_margin(**arguments):
        found = type(model)._get_top_k_continuations(model, **arguments)
        sums, tokens = found[0][0], found[1][0, :, arguments["cur_len"]]
        width = request["num_beams"]
        # One cut decides which may finish, and another which go on.
        for ranked in (sums, sums[tokens != eos]):
            if len(ranked) > width:
                margins.append((ranked[width - 1] - ranked[width]).item())
        return found

    model._get_top_k_continuations = note_margin
    output = model.generate(
        torch.tensor([prompt_ids]),
        attention_mask=torch.ones(1, len(prompt_ids), dtype=torch.long),
        do_sample=False,
        num_beams=request["num_beams"],
        num_return_sequences=request.get("n", 1),
        max_new_tokens=request["max_tokens"],
        min_new_tokens=request.get("min_tokens"),
        sequence_bias=[[[int(t)], b] for t, b in request.get("logit_bias", {}).items()] or None,
        pad_token_id=eos,
        output_scores=True,
        return_dict_in_generate=True,
        **{name: request[name] for name in same_names if name in request},
    )
    sequences = [row[len(prompt_ids) :] for row in output.sequences.tolist()]
    cut = [row[: row.index(eos) + 1] if eos in row else row for row in sequences]
    return cut, output.sequences_scores.tolist(), min(margins)


def record(source, prompts, max_tokens, eos_bias):
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(source)
    for prompt in prompts:
        prompt_ids = tokenizer(prompt).input_ids
        for options in SEARCHES:
            request = {"prompt": prompt_ids, "max_tokens": max_tokens, **options}
            if request.pop("eos_bias", None):
                request["logit_bias"] = {str(model.generation_config.eos_token_id): eos_bias}
            sequences, scores, margin = search(model, prompt_ids, request)
            yield {
                "request": request,
                "sequences": sequences,
                "scores": [float(f"{score:.6g}") for score in scores],
                "margin": round(margin, 5),
            }


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name in sys.argv[1:] or MODELS:
        write(f"{name}_beams", record(*MODELS[name]))
