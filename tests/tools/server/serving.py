"""Servers of a tiny model, on loopback ports of their own."""

import atexit
import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from client import Server, encode
from commands import BIN, MODEL, run

# The clients would send even a loopback request to a proxy that the environment names.
os.environ["no_proxy"] = "*"

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{{ m.content }}|{% endfor %}"
    "{% if enable_thinking is false %}!{% endif %}{% if extra %}{{ extra | tojson }}{% endif %}>"
)
ENGINE = ["--threads", 1, "--reproducible"]
# Minutes of work, so it ends only by being cancelled.
ENDLESS = {"prompt": "a", "ignore_eos": True}
MIB = 1 << 20
# A sanitizer reserves terabytes.
SANITIZED = any(name in (BIN / "cria").read_bytes() for name in (b"libasan", b"libtsan"))


def make_chat_model(files=None):
    """tiny_llama, whose tokens are bytes, with a template, a very long context and `files`."""
    scratch = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, scratch)
    folder = Path(shutil.copytree(MODEL, Path(scratch) / "tiny-chat"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 1 << 17}))
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    return folder


CHAT_MODEL = make_chat_model()


def serve(*flags, model=CHAT_MODEL, context=512, device="cpu", launcher=(), env=None):
    command = [*launcher, BIN / "cria", "serve", "-m", model, *ENGINE, "--max-context", context]
    return Server([*command, "--device", device, *flags], env)


def serve_endless(*flags, **options):
    return serve(*flags, context=1 << 17, **options)


def serve_capped(*flags):
    # Small stacks and one arena, so that the cap does not depend on the number of cores.
    limits = ["prlimit", f"--data={600 * MIB}", f"--stack={MIB}"]
    return serve_endless(
        *flags, launcher=[] if SANITIZED else limits, env={"MALLOC_ARENA_MAX": "1"}
    )


def batch(request, model=CHAT_MODEL):
    """What `cria batch` makes of a request in cria's own keys."""
    line = json.dumps(request).encode()
    done = run("cria", "batch", "-m", model, *ENGINE, "--device=cpu", "-", stdin=line)
    return json.loads(done.stdout)


def batch_text(**request):
    return batch(request)["choices"][0]["text"]


def token_ids(text):
    return json.loads(run("cria", "tokenize", "-m", MODEL, text).stdout)


def post(server, path, body, headers=""):
    status, answer = server.ask(encode(path, body, headers))
    return status, json.loads(answer)


def events(stream):
    """The data of server-sent events."""
    lines = stream.decode().splitlines()
    return [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]


class WithServer(unittest.TestCase):
    FLAGS = ()

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(serve(*cls.FLAGS))
