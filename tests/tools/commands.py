"""Runs the built commands, which ctest names in CRIA_BIN."""

import json
import os
import subprocess
from pathlib import Path

BIN = Path(os.environ["CRIA_BIN"])
PARITY = Path(__file__).parent.parent / "data" / "parity"
MODEL = PARITY / "tiny_llama"
EXPECTED = json.loads((PARITY / "tiny_llama.json").read_text())["cases"][0]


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


def failure_line(test, done):
    """A failure is exit status 1, one line on standard error and no output."""
    test.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
    test.assertEqual(done.stderr.count("\n"), 1, done.stderr)
    return done.stderr
