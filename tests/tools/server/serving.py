"""Servers of a tiny model, on loopback ports of their own."""

import atexit
import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from commands import BIN, MODEL, run
from load import Server, encode

# The clients would send even a loopback request to a proxy that the environment names.
os.environ["no_proxy"] = "*"

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{{ m.content }}|{% endfor %}"
    "{% if enable_thinking is false %}!{% endif %}{% if extra %}{{ extra | tojson }}{% endif %}>"
)
ENGINE = ["--threads", 1, "--reproducible"]
# Minutes of work, so it ends only by being cancelled.
ENDLESS = {"prompt": "a", "ignore_eos": True}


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
    return [event.removeprefix("data: ") for event in stream.decode().split("\n\n")[:-1]]


class WithServer(unittest.TestCase):
    FLAGS = ()

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(serve(*cls.FLAGS))
