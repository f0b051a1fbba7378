"""Runs the built commands, which ctest names in CRIA_BIN."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

BIN = Path(os.environ["CRIA_BIN"])
PARITY = Path(__file__).parent.parent / "data" / "parity"
MODEL = PARITY / "tiny_llama"
EXPECTED = json.loads((PARITY / "tiny_llama.json").read_text())["cases"][0]
GREEDY = {"prompt": EXPECTED["prompt"], "temperature": 0, "max_tokens": 8}


def run(program, *arguments, stdin=b"", env=None):
    done = subprocess.run(
        [BIN / program, *(a if isinstance(a, bytes) else str(a) for a in arguments)],
        input=stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        timeout=500,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def cria(command, *arguments, model=MODEL, **options):
    return run("cria", command, "-m", model, "--device", "cpu", *arguments, **options)


def results(done):
    """Without their timings, which differ from run to run."""

    def untimed(members):
        return {key: value for key, value in members.items() if key != "timings"}

    return [json.loads(line, object_hook=untimed) for line in done.stdout.split("\n")[:-1]]


def copy_model(test):
    scratch = test.enterContext(tempfile.TemporaryDirectory())
    return Path(shutil.copytree(MODEL, Path(scratch) / "model"))


def patch_json(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def lengthen_context(model):
    """Only a signal can then end its text in a test's lifetime."""
    patch_json(model / "config.json", max_position_embeddings=1 << 16)


def name_tokens(model, names, special=False):
    """Makes the last of the model's tokens, which no text here has, added tokens of these names."""
    path = model / "tokenizer.json"
    bpe = json.loads(path.read_text())["model"]
    ids = dict(zip(names, range(len(bpe["vocab"]) - len(names), len(bpe["vocab"])), strict=True))
    bpe["vocab"] = {text: id for text, id in bpe["vocab"].items() if id not in ids.values()} | ids
    added = [{"id": id, "content": name, "special": special} for name, id in ids.items()]
    patch_json(path, model=bpe, added_tokens=added)


def failure_line(test, done):
    """A failure is exit status 1, one line on standard error and no output."""
    test.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
    test.assertEqual(done.stderr.count("\n"), 1, done.stderr)
    return done.stderr
