"""The parts of the GPU bundle that measure speed."""

from part import START_SECONDS, UNCHAINED, Part, Report, Size, results_of

SMALL, LARGE = "llama-3.2-1b", "llama-3.1-8b"
ROUTED, GEMMA = "qwen3-30b-a3b", "gemma-3-12b"
QUANTISED = "Q4_K_M"
QUICK = f"--shape={SMALL} --layers=1 --vocab-size=256 --batch=1 --prompt-tokens=1 --repeats=1"
# What the speed targets are set on: a shape, a batch and a prompt's length.
HEADLINES = [(LARGE, 1, 32), (LARGE, 64, 1024), (LARGE, 1, 2048), (SMALL, 1, 32)]
# For attention alone: a name, the batch, each sequence's new tokens and all its tokens, and flags.
ATTENTION_LOADS = [
    ("decode at 32k", 1, 1, 32768, ""),
    ("decode at 32k, int8", 1, 1, 32768, "--kv-dtype=int8"),
    ("turn of 64 at 32k", 1, 64, 32768, ""),
    ("64 share 8k", 64, 1, 8256, "--shared-tokens=8192"),
    ("draft of 16 at 32k", 1, 16, 32768, ""),
    ("decode at 128k", 1, 1, 131072, ""),
    ("turn of 17 at 32k", 1, 17, 32768, ""),
    ("turn of 300 at 32k", 1, 300, 32768, ""),
    ("prompt of 2,048", 1, 2048, 2048, ""),
]


def describe_decoding(result: Report) -> str:
    greedy = result["greedy"]
    detail = f"greedy {greedy['tokens_per_second']:.1f} tok/s, nucleus {result['ratio']:.3f} of it"
    return f"{detail}, first token {greedy['first_token_ms']:.1f} ms"


def headline(part: Part) -> None:
    """Each beside transformers' generate and 4-bit weights, then the sampler beside PyTorch's."""
    for shape, batch, prompt in HEADLINES[:1] if part.quick else HEADLINES:
        lengths = f"--batch={batch} --prompt-tokens={prompt} --tokens=32"
        flags, peer_flags = f"--shape={shape} {lengths} --seconds=5", f"{shape} {lengths}"
        if part.quick:
            flags, peer_flags = f"{QUICK} --tokens=2", f"tiny {lengths}"
        name = "a tiny load" if part.quick else f"{shape}, batch {batch}, prompts of {prompt}"
        for ours in results_of(part.bench(flags)):
            part.add(name, True, describe_decoding(ours))
            for peer in results_of(part.peer("transformers_peer.py", peer_flags)):
                ratio = ours["greedy"]["tokens_per_second"] / peer["tokens_per_second"]
                detail = "greedy {tokens_per_second:.1f} tok/s, first token {first_token_ms:.1f} ms"
                detail = f"{detail.format(**peer)}; cria decodes {ratio:.2f} times as fast"
                part.add("  transformers, eager", True, detail)
        if shape == LARGE:
            for ours in results_of(part.bench(f"{flags} --format={QUANTISED}")):
                part.add(f"  {QUANTISED}", True, describe_decoding(ours))
    sampler(part, part.peer("torch_peer.py", f"{'tiny' if part.quick else LARGE} --batch 1 64"))


def sampler(part: Part, peers: list[Report]) -> None:
    sizes = "--vocab-size=5000 --iterations=1 --batch=1" if part.quick else "--batch=1,64"
    for result in results_of(part.bench(f"--sampler --repeats=1 {sizes}")):
        times = dict(result["microseconds"])
        for peer in peers:
            times["PyTorch"] = peer["top_p"][str(result["batch"])]
        detail = ", ".join(f"{method} {time:.1f} us" for method, time in times.items())
        part.add(f"sampler, {result['logits']}, batch {result['batch']}", True, detail)


def sweep(part: Part) -> None:
    load = "--prompt-tokens=1024 --repeats=5"
    runs = {
        Size.QUICK: [QUICK],
        Size.BRIEF: [f"--shape={LARGE} {load} --batch=1,16,64"],
        Size.FULL: [
            f"--shape={shape} {load} --batch=1,4,8,16,64"
            for shape in [LARGE, SMALL, f"{LARGE} --format={QUANTISED}"]
        ],
    }[part.size]
    for done, flags in enumerate(runs):
        share = part.seconds_left() / (len(runs) - done) - START_SECONDS
        for report in part.bench(f"--sweep {flags} --seconds={1 if part.quick else max(share, 1)}"):
            detail = "from {default_microseconds:.0f} to {best_microseconds:.0f} us with '{best}'"
            if report["untried"]:
                detail += f"; no time for {len(report['untried'])} settings"
            name = f"sweep, {report['model']}, batch {report['batch']}"
            part.add(name, True, detail.format(**report))


def bench(part: Part) -> None:
    """More batch sizes and longer prompts than the headline, and a serving load."""

    def decode(label: str, flags: str, settings: dict[str, str] | None = None) -> None:
        for result in results_of(part.bench(f"{flags} --seconds=20", settings)):
            part.add(f"{label}, batch {result['batch']}", True, describe_decoding(result))

    if part.quick:
        decode(SMALL, f"{QUICK} --tokens=2")
        return
    for shape in [SMALL, LARGE]:
        decode(shape, f"--shape={shape} --batch=1,4,16,64,256")
        decode(f"{shape}, unchained", f"--shape={shape} --batch=1", UNCHAINED)
    decode(f"{LARGE}, {QUANTISED}", f"--shape={LARGE} --format={QUANTISED} --batch=1,4,16,64,256")
    quantised = f"--shape={ROUTED} --format={QUANTISED}"
    decode(f"{ROUTED}, {QUANTISED}", f"{quantised} --batch=1,16,64")
    decode(f"{ROUTED}, offloaded", f"{quantised} --batch=1 --offload --memory-budget=15GiB")
    decode(f"{LARGE}, prompt of 8192", f"--shape={LARGE} --batch=1 --prompt-tokens=8192")
    flags = f"--serving --shape={LARGE} --batch=64 --prompt-tokens=512 --repeats=1"
    for result in results_of(part.bench(flags)):
        detail = f"{result['output_tokens'] / result['seconds']:.0f} output tok/s"
        part.add(f"{LARGE}, serving", True, f"{detail}, {result['roofline_share']:.0%} of roofline")


def add_kernels(part: Part, label: str, load: str, flags: str, peers: list[Report]) -> None:
    for result in results_of(part.bench(f"--kernels --repeats=3 {flags}")):
        if result["load"] != load:
            continue
        tokens, operation = result["tokens"], result["operation"]
        share = max(result["bandwidth_share"], result["matmul_share"])
        detail = f"{result['microseconds']:.1f} us, {share:.0%} of the ceiling"
        if operation == "step":
            detail += f", {result['tokens_per_second']:.1f} tok/s"
        elif peers:
            detail += f"; PyTorch {peers[0][load][str(tokens)][operation]:.1f} us"
        part.add(f"{label}, {load} {tokens}, {operation}", True, detail)


def kernels(part: Part) -> None:
    """Each operation alone, beside PyTorch's."""
    peer_flags = "tiny" if part.quick else f"{LARGE} --batch 1 8 16 64 --prompt-tokens 1024"
    beside = part.peer("torch_peer.py", f"{peer_flags} --prefill-tokens=2048")
    sampler(part, beside)
    if part.quick:
        return
    for label, flags, peers in [
        (LARGE, f"--shape={LARGE}", beside),
        (f"{LARGE}, reproducible", f"--shape={LARGE} --reproducible", []),
        (f"{LARGE}, {QUANTISED}", f"--shape={LARGE} --format={QUANTISED}", []),
        (SMALL, f"--shape={SMALL}", []),
        (ROUTED, f"--shape={ROUTED}", []),
        (GEMMA, f"--shape={GEMMA}", []),
    ]:
        add_kernels(part, label, "decode", f"{flags} --batch=1,8,16,64 --prompt-tokens=1024", peers)
        add_kernels(part, label, "prefill", f"{flags} --batch=1 --prompt-tokens=2048", peers)


def attention(part: Part) -> None:
    """Long and shared contexts beside PyTorch's attention, which has 16 bits and shares nothing."""
    loads = {
        Size.QUICK: [("a tiny load", 2, 2, 300, "--shared-tokens=256 --vocab-size=256 --layers=1")],
        Size.BRIEF: ATTENTION_LOADS[:4],
        Size.FULL: ATTENTION_LOADS,
    }[part.size]
    sizes = [f"{batch},{new},{tokens}" for _, batch, new, tokens, _ in loads]
    beside = part.peer(
        "torch_peer.py", f"{'tiny' if part.quick else LARGE} --attention {' '.join(sizes)}"
    )
    # With eight layers, none finds its keys in the L2 cache from the step before.
    shape = f"--shape={SMALL}" if part.quick else f"--shape={LARGE} --layers=8"
    for size, (name, batch, new, tokens, more) in zip(sizes, loads, strict=True):
        flags = f"{shape} --batch={batch} --new-tokens={new} --prompt-tokens={tokens} {more}"
        for result in results_of(part.bench(f"--operation=attention --repeats=3 {flags}")):
            detail = f"{result['microseconds']:.1f} us"
            for peer in beside:
                theirs = peer["attention"][size]
                detail += (
                    f"; PyTorch {theirs:.1f} us, {theirs / result['microseconds']:.2f} times that"
                )
            part.add(f"attention, {name}", True, detail)


def peers(part: Part) -> None:
    """transformers' generate, on the shapes and lengths of the first rows of `bench`."""
    for way, flags in [("eager", "--batch 1 64"), ("compiled", "--compiled")]:
        for shape in ["tiny"] if part.quick else [SMALL, LARGE]:
            for result in results_of(part.peer("transformers_peer.py", f"{shape} {flags}")):
                name = f"{shape}, transformers {way}, batch {result['batch']}"
                part.add(name, True, f"greedy {result['tokens_per_second']:.1f} tok/s")
