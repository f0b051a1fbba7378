"""What the tests of the installed package share. `make test-python` runs them."""

import json
import os
import unittest
from functools import cache
from pathlib import Path

import cria

ROOT = Path(__file__).parents[3]
DATA = ROOT / "tests" / "data"
TINY = DATA / "parity" / "tiny_llama"
EXPECTED = json.loads((DATA / "parity" / "tiny_llama.json").read_text())["cases"]
GREEDY = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}
# Minutes of work, for a test that cancels it.
ENDLESS = {"n": 1000, "ignore_eos": True}
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tiny(**options):
    return cria.Engine(TINY, **{"device": "cpu", "threads": 1, **options})


@cache
def default_engine():
    try:
        return cria.Engine(DEFAULT_MODEL, device="cpu")
    except cria.DownloadError as error:
        if os.environ.get("CRIA_REQUIRE_MODEL") == "1":
            raise
        raise unittest.SkipTest(str(error)) from None
